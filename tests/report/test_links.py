"""Links on S3."""

import urllib.request
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import boto3
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from playwright.sync_api import expect

from sslvnet.cli.main import main
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.report import signing
from sslvnet.report.links import Links
from sslvnet.report.morning import write_report
from sslvnet.report.status import page_is_behind
from sslvnet.results.record import Record
from tests.browser import pictures_load
from tests.helpers import encode, forget_s3_clients, variant
from tests.rows import commit, row

only_moto = pytest.mark.parametrize("bucket", ["moto"], indirect=True)


def test_the_page_works_from_s3(screen, visit, bucket, capsys):
    original = f"{bucket}/a/é +#?;%[*/1_left.jpg"
    storage.write(original, encode(variant(1)))
    screen(f"{bucket}/a", f"{bucket}/out 1")
    assert main(["report", f"{bucket}/out 1"]) == 0
    link = capsys.readouterr().out.strip()
    page = visit(link)
    page.click("a.thumb")
    page.keyboard.press("m")
    assert pictures_load(page) == [True] * 3
    with urllib.request.urlopen(page.get_attribute("#original", "href")) as reply:
        assert reply.read() == storage.read(original)

    with pytest.raises(UserError):
        screen(f"{bucket}/a", f"{bucket}/out 1", manifest="absent.csv")
    page.reload()
    expect(page.locator("#outcome")).to_contain_text("It failed")
    for url in page.requests:
        assert "X-Amz-Signature" in url and urlsplit(url).netloc == urlsplit(link).netloc

    page.route("**/status.js?*", lambda route: route.fulfill(status=403))
    page.reload()
    expect(page.locator("#alerts")).to_contain_text("links have expired")


@only_moto
@pytest.mark.parametrize(
    ("host", "token"), [(None, None), ("https://S3.example.org:443/under", "a/b+c=")]
)
def test_signatures_are_botocores(bucket, monkeypatch, host, token):
    for name, value in (("AWS_SESSION_TOKEN", token), (signing.ENDPOINT, host)):
        if value:
            monkeypatch.setenv(name, value)
    moment = datetime.now(UTC).replace(tzinfo=None)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: moment)
    store = signing.Bucket(bucket.removeprefix("s3://"))
    signer = signing.Signer(store, ResponseContentType="image/jpeg")

    @given(st.text(min_size=1))
    @example("a b+#?;%[*~/../é//")
    def check(key):
        place = {"Bucket": store.name, "Key": key, "ResponseContentType": "image/jpeg"}
        theirs = urlsplit(store.client.generate_presigned_url("get_object", place, signing.WEEK))
        ours = urlsplit(signer.before + quote(key) + signer.after + signer.signature(quote(key)))
        assert (ours.hostname, ours.path) == (theirs.hostname, theirs.path)
        assert parse_qs(ours.query) == parse_qs(theirs.query)

    check()


@only_moto
def test_links_name_the_buckets_region_and_the_browsers_host(bucket, monkeypatch):
    place = {"LocationConstraint": "af-south-1"}
    client = boto3.Session().client("s3", "af-south-1")
    client.create_bucket(Bucket=bucket[5:] + "-far", CreateBucketConfiguration=place)
    monkeypatch.setenv(signing.ENDPOINT, "http://127.0.0.1:8333")
    links = Links(Record(f"{bucket}-far/out"))
    assert links.origin() == "http://127.0.0.1:8333"
    assert "/af-south-1/s3/" in parse_qs(urlsplit(links.page()).query)["X-Amz-Credential"][0]
    # Only the text of a link: signing sends nothing.
    monkeypatch.setenv(signing.ENDPOINT, "https://s3.af-south-1.amazonaws.com")
    origin = Links(Record(f"{bucket}-far/out")).origin()
    assert origin == f"https://{bucket[5:]}-far.s3.af-south-1.amazonaws.com"


@only_moto
def test_temporary_credentials_are_announced_and_spoil_no_lasting_page(
    bucket, monkeypatch, capsys, caplog
):
    def page():
        return storage.read(f"{bucket}/out/report/index.html").decode()

    monkeypatch.setenv("AWS_SESSION_TOKEN", "short-lived")
    database = commit(f"{bucket}/out", None, [row("1.jpg", "refer")])
    write_report(database)
    assert "temporary credentials" in page() and page_is_behind(database.record)

    with monkeypatch.context() as night:
        night.setenv(signing.KEY_ID, "lasting")
        with pytest.raises(UserError, match=signing.SECRET):
            write_report(database)
        night.setenv(signing.SECRET, "never-shown")
        write_report(database)
    lasting = page()
    assert "Credential=lasting" in lasting and not page_is_behind(database.record)
    assert not any(word in lasting for word in ("short-lived", "never-shown", "temporary"))

    assert main(["report", f"{bucket}/out"]) == 0
    assert "temporary" in caplog.text + capsys.readouterr().err and page() == lasting


@only_moto
def test_the_graders_policy_allows_the_command(bucket, moto_endpoint, monkeypatch, capsys):
    def enforce(after_requests):
        headers = {"Content-Type": "text/plain"}
        url = f"{moto_endpoint}/moto-api/reset-auth"
        urllib.request.urlopen(urllib.request.Request(url, after_requests, headers)).close()

    name, out = bucket.removeprefix("s3://"), f"{bucket}/screening"
    commit(out, None, [row("1.jpg", "refer")])
    policy = (Path(__file__).parents[2] / "deploy/roles/s3-grader.json").read_text()
    iam = boto3.Session().client("iam")
    iam.create_user(UserName=name)
    iam.put_user_policy(
        UserName=name, PolicyName="grader", PolicyDocument=policy.replace("retina-results", name)
    )
    keys = iam.create_access_key(UserName=name)["AccessKey"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
    forget_s3_clients()
    enforce(b"0")
    try:
        with pytest.raises(PermissionError):
            storage.write(f"{out}/results/part-000000002.parquet", b"")
        assert main(["report", out]) == 0
        assert keys["AccessKeyId"] in capsys.readouterr().out
    finally:
        enforce(b"inf")
