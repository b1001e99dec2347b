"""What a night screens, records and reports."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from sslvnet.errors import UserError
from sslvnet.io import listing, storage
from sslvnet.results.lock import s3_client
from tests.forms import dicom
from tests.helpers import (
    current,
    encode,
    free_port,
    parquet_rows,
    sql,
    sslvnet,
    variant,
    write_archive,
)


@pytest.fixture
def archive(tmp_path):
    write_archive(tmp_path / "archive", 4)
    return tmp_path / "archive"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def counts(night, *names):
    return tuple(night[name] for name in names)


def test_every_file_gets_one_row_and_a_second_night_adds_none(screen, archive, db):
    out = archive / "out"
    (archive / "cut.jpg").write_bytes(encode(variant(9))[:3000])
    (archive / "Thumbs.db").write_bytes(b"x")
    (archive / "link.jpg").symlink_to(archive / "nowhere")
    (archive / os.fsdecode(b"caf\xe9.jpg")).write_bytes(encode(variant(8)))
    os.mkfifo(archive / "pipe")
    first = screen(archive, out, db=db)
    assert counts(first, "screened", "skipped", "failed", "deferred") == (4, 2, 2, 1)
    rows = current(out, db)
    assert {name: row["reason"] for name, row in rows.items() if row["reason"]} == {
        "cut.jpg": "truncated",
        "Thumbs.db": "sidecar",
        "link.jpg": "missing",
        "caf\\xe9.jpg": "bad_name",
        "pipe": "not_a_file",
    }
    assert Path(rows["0_left.jpg"]["gradcam_other"]).exists()
    assert all(row["model_id"].startswith("untrained-") for row in rows.values())
    assert counts(screen(archive, out, db=db), "unchanged", "deferred", "rows_added") == (8, 1, 0)
    assert sorted(row["uri"] for row in parquet_rows(out)) == sorted(
        row["uri"] for row in rows.values()
    )
    assert [run["listed"] for run in sql(out, "SELECT * FROM runs", db)] == [9, 9]


def test_a_half_written_file_is_picked_up_and_keeps_its_history(screen, archive, out):
    whole = encode(variant(9))
    (archive / "new.jpg").write_bytes(whole[:3000])
    screen(archive, out)
    (archive / "new.jpg").write_bytes(whole)
    assert counts(screen(archive, out), "screened", "unchanged") == (1, 4)
    assert [row["status"] for row in parquet_rows(out) if "new" in row["uri"]] == [
        "failed",
        "screened",
    ]
    assert current(out)["new.jpg"]["status"] == "screened"


def test_touching_a_file_adds_no_row_and_costs_one_reread(screen, archive, out):
    screen(archive, out)
    (archive / "0_left.jpg").touch()
    assert screen(archive, out, dry_run=True)["pending"] == 1
    assert counts(screen(archive, out), "unchanged", "rows_added") == (4, 0)
    assert screen(archive, out, dry_run=True)["pending"] == 0


def test_a_failed_read_hides_no_result_and_results_outlive_their_files(
    screen, archive, out, monkeypatch
):
    screen(archive, out)
    before, read = current(out), storage.read
    (archive / "0_left.jpg").touch()
    (archive / "1_left.jpg").unlink()
    monkeypatch.setattr(
        storage, "read", lambda uri, *more: read(uri.replace("0_left.jpg", ""), *more)
    )
    assert counts(screen(archive, out), "deferred", "rows_added") == (1, 0)
    assert current(out) == before
    (archive / "0_left.jpg").write_bytes(encode(variant(20)))
    screen(archive, out)
    assert current(out)["0_left.jpg"]["status"] == "deferred"
    monkeypatch.setattr(storage, "read", read)
    assert screen(archive, out)["screened"] == 1


def test_a_new_model_screens_only_new_files_until_asked(screen, archive, out, real_models):
    old, new = real_models
    (archive / "cut.jpg").write_bytes(encode(variant(9))[:3000])
    screen(archive, out)
    assert screen(archive, out, model=old.location)["screened"] == 4
    write_archive(archive, 2, start=4)
    assert counts(screen(archive, out, model=new.location), "screened", "other_models") == (2, 4)
    assert counts(
        screen(archive, out, model=new.location, rescreen=True), "screened", "failed", "rows_added"
    ) == (4, 1, 4)
    assert {row["model_id"] for row in current(out).values() if row["decision"]} == {new.model_id}
    assert len(parquet_rows(out)) == 5 + 4 + 2 + 4
    with pytest.raises(UserError, match="untrained"):
        screen(archive, out)


def test_a_corrected_manifest_needs_no_model(screen, archive, out, tmp_path):
    screen(archive, out)
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("image,patient_id\n0_left.jpg,'; --\n")
    assert counts(screen(archive, out, manifest=str(manifest)), "screened", "moved") == (0, 1)
    assert screen(archive, out, rescreen=True)["rows_added"] == 0
    assert {row["patient_id"] for row in sql(out, "SELECT * FROM worklist")} == {"0", "1", "'; --"}
    manifest.write_text("image,patient_id\nelsewhere/0_left.jpg,5\n")
    assert "names no file" in screen(archive, out, manifest=str(manifest))["problems"][0]


def test_dicom_gives_its_identity_and_no_name(screen, tmp_path, out):
    tags = {
        "PatientID": "0042",
        "ImageLaterality": "R",
        "StudyDate": "20260131",
        "InstitutionName": "North",
    }
    storage.write(f"{tmp_path}/a/IM1", dicom(variant(1), **tags))
    storage.write(f"{tmp_path}/a/IM2", dicom(variant(2), **tags)[:-5000])
    screen(tmp_path / "a", out)
    rows = parquet_rows(out)
    assert {(r["site"], r["patient_id"], str(r["visit_date"]), r["eye"]) for r in rows} == {
        ("North", "0042", "2026-01-31", "right")
    }
    assert {row["status"] for row in rows} == {"screened", "failed"}
    assert "Secret" not in str(rows) and "19510203" not in str(rows)


def test_limit_takes_the_newest_and_a_deadline_leaves_the_rest_pending(screen, archive, out):
    os.utime(archive / "1_left.jpg", (time.time() + 99,) * 2)
    assert counts(screen(archive, out, limit=1), "screened", "pending", "outcome") == (
        1,
        3,
        "clean",
    )
    assert list(current(out)) == ["1_left.jpg"]
    assert counts(screen(archive, out, deadline="0s"), "screened", "pending", "outcome") == (
        0,
        3,
        "clean",
    )


def test_a_dry_run_writes_nothing(screen, archive, out):
    night = screen(archive, out, dry_run=True)
    assert night["pending"] == 4 and not out.exists()
    assert {(s["patient_id"], s["eye"]) for s in night["samples"]} == {
        (p, e) for p in "01" for e in ("left", "right")
    }


def test_bad_nights_do_not_look_clean(screen, archive, out, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    assert (
        "empty_archive"
        in sslvnet("screen", tmp_path / "empty", "--out", tmp_path / "o", code=3).stderr
    )
    assert "does not exist" in sslvnet("screen", tmp_path / "no", "--out", out, code=2).stderr
    for number in range(5):
        (archive / f"bad{number}.jpg").write_bytes(b"junk")
    night = screen(archive, out)
    assert night["outcome"] == "attention" and "failure_spike" in night["problems"][0]

    write_archive(archive / "locked", 2, start=10)
    write_archive(archive, 2, start=20)
    scan = os.scandir
    monkeypatch.setattr(
        listing.os, "scandir", lambda folder: scan(str(folder).replace("locked", "unreadable"))
    )
    night = screen(archive, out)
    assert (
        counts(night, "outcome", "screened") == ("failed", 2)
        and "Could not list" in night["problems"][0]
    )


def test_with_the_database_down_parquet_goes_on_and_sql_catches_up(screen, archive, out, db):
    night = screen(archive, out, db=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x")
    assert (
        counts(night, "outcome", "screened") == ("attention", 4)
        and "sql_behind" in night["problems"][0]
    )
    assert "hunter2" not in json.dumps(night) + "".join(
        path.read_text() for path in (out / "runs").iterdir()
    )
    caught_up = screen(archive, out, db=db)
    assert counts(caught_up, "outcome", "screened") == ("clean", 0) and os.path.exists(
        caught_up["report"]
    )
    assert len(current(out, db)) == 4


def test_a_database_of_another_out_is_refused(screen, archive, out, tmp_path):
    screen(archive, out)
    night = screen(archive, tmp_path / "second", db=str(out / "results.db"))
    assert night["outcome"] == "failed" and "its own database" in night["problems"][0]
    assert len(sql(out, "SELECT * FROM results")) == 4


def test_a_night_with_nothing_new_loads_neither_ray_nor_torch(screen, archive, out, tiny):
    screen(archive, out)
    done = sslvnet(
        "screen",
        archive,
        "--out",
        out,
        "--model",
        tiny,
        "--json",
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert json.loads(done.stdout)["unchanged"] == 4
    assert "sqlalchemy" in imported and not imported & {"ray", "torch"}


def test_s3_archive_and_out(screen, bucket, db):
    uris = write_archive(f"{bucket}/a b+#?;%[*é?versionId=1", 4)
    out = f"{bucket}/out"
    assert counts(screen(bucket, out, db=db), "screened", "outcome") == (4, "clean")
    storage.write(uris[0], encode(variant(30)))
    assert counts(screen(bucket, out, db=db), "listed", "screened") == (4, 1)
    shutil.rmtree(storage.cache_folder("results"))
    rows = json.loads(
        sslvnet("results", "query", out, "--json", *(["--db", db] if db else [])).stdout
    )
    assert sorted(row["uri"] for row in rows) == sorted(uris) and len(parquet_rows(out)) == 5
    assert storage.read(rows[0]["gradcam_other"]).startswith(b"\xff\xd8")


@pytest.mark.parametrize("bucket", ["moto"], indirect=True)
def test_a_glacier_object_is_deferred(screen, bucket, out):
    s3_client().put_object(
        Bucket=bucket[5:], Key="cold.jpg", Body=encode(variant(1)), StorageClass="GLACIER"
    )
    screen(bucket, out)
    assert counts(current(out)["cold.jpg"], "status", "reason") == ("deferred", "archived")
