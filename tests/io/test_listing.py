import os
import time
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sslvnet.errors import UserError
from sslvnet.io import listing, storage
from sslvnet.results.lock import s3_client

NAMES = st.text("ab019Z_ +#?;%[*'é眼", min_size=1, max_size=5).filter(str.strip)


def uris(root, leave_out=""):
    return sorted(entry.uri for page in listing.list_files(str(root), leave_out) for entry in page)


@settings(max_examples=6)
@given(st.sets(st.tuples(NAMES, NAMES), min_size=12, max_size=30))
def test_s3_lists_and_reads_each_key_once_across_pages(bucket, monkeypatch, paths):
    monkeypatch.setattr(listing, "PAGE", 3)
    root = f"{bucket}/{uuid.uuid4().hex}"
    expected = sorted(f"{root}/{folder}/{name}" for folder, name in paths)
    for uri in (*expected, f"{root}-sibling/x"):
        storage.write(uri, uri.encode())
    s3_client().put_object(Bucket=bucket[5:], Key=f"{storage.name_of(root)}/marker/", Body=b"")
    assert uris(root) == expected
    assert [storage.read(uri).decode() for uri in expected] == expected


def test_links_are_followed_but_not_in_circles_or_into_out(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 2)
    files = [f"{tmp_path}/{name}" for name in ("a/1", "a/2", "a/3", "a/out2/4", "a/out/no", "b/5")]
    for path in files:
        storage.write(path, b"x")
    for name, target in (("loop", "a"), ("more", "b"), ("results", "a/out"), ("broken", "nowhere")):
        (tmp_path / "a" / name).symlink_to(tmp_path / target)
    expected = [*files[:4], f"{tmp_path}/a/more/5", f"{tmp_path}/a/broken"]
    assert uris(tmp_path / "a", f"{tmp_path}/a/out") == sorted(expected)


def test_a_rewrite_that_keeps_size_and_mtime_changes_the_version(tmp_path):
    versions = set()
    for data in (b"a", b"b"):
        storage.write(f"{tmp_path}/x", data)
        os.utime(tmp_path / "x", (1, 1))
        versions |= {entry.version for page in listing.list_files(str(tmp_path)) for entry in page}
        time.sleep(0.02)
    assert len(versions) == 2


def test_a_missing_bucket_is_an_error_not_an_empty_archive(bucket):
    with pytest.raises(UserError, match="Could not list"):
        uris(bucket + "-not-there")


def test_a_url_may_not_hold_credentials():
    with pytest.raises(UserError) as raised:
        storage.resolve("s3://key:hunter2@bucket/x")
    assert "hunter2" not in str(raised.value)
