"""The morning page after real nights."""

import os
import shutil
import signal
import subprocess
import sys
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.report.morning import write_report
from sslvnet.results.reasons import REASONS
from sslvnet.results.run import now
from sslvnet.results.sql.database import open_results
from tests.browser import overflows, pictures_load
from tests.helpers import encode, variant, write_archive

PATTERN = r"(?P<site>\w+)/(?P<date>[\d-]+)/(?P<patient>\d+)_(?P<eye>left|right)"
SCRIPT = "</script><script>window.ran=1</script><img src=x onerror=window.ran=1>"
KILLED = """
import os, signal, sys
from sslvnet.cli.main import main
from sslvnet.results.writer import Writer

commit = Writer.commit
def last_commit(*arguments):
    commit(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
Writer.commit = last_commit
main(sys.argv[1:])
"""


def test_two_nights_in_a_row(screen, visit, tmp_path):
    archive, out = tmp_path / "a", tmp_path / "out"
    write_archive(archive / "north/2026-01-10", 4)
    storage.write(f"{archive}/north/2026-01-10/7_left.jpg", encode(variant(20))[:2000])
    shutil.make_archive(archive / "more", "zip", archive / "north")
    (archive / "notes.txt").write_text("no photograph")
    screen(archive, out, pattern=PATTERN)
    page = visit(out)
    expect(page.locator(".visit")).to_have_count(3)

    storage.write(f"{archive}/north/2027-01-10/0_left.jpg", encode(variant(9, 1400)))
    storage.write(f"{archive}/north/2027-01-10/0_right.jpg", encode(variant(10) // 10))
    screen(archive, out)
    page.evaluate("askStatus()")
    expect(page.locator("#alerts")).to_contain_text("behind the results")
    page.reload()
    expect(page.locator(".visit")).to_have_count(4)
    expect(page.locator("#alerts")).to_be_empty()
    assert pictures_load(page) == [True] * 6
    assert "File not read" in page.locator(".visit", has_text="Patient 7").inner_text()

    page.select_option("#night", "last")
    page.fill("#search", "0_left 2027-01")
    page.click("[data-eye=left] .thumb")
    expect(page.locator("#viewer-title")).to_have_text("Patient 0 · Left eye")
    pictures_load(page)
    assert page.locator("#stage img").evaluate("image => image.naturalWidth") >= 1024
    page.keyboard.press("z")
    assert page.locator("#stage img").bounding_box()["height"] >= 1024
    page.keyboard.press("p")
    expect(page.locator("#stage figcaption").last).to_contain_text("2026-01-10 · Left eye")
    assert all(pictures_load(page))
    page.click("#original")
    page.wait_for_url((archive / "north/2027-01-10/0_left.jpg").as_uri())
    page.go_back()
    page.click("#close")

    page.click("#clear")
    page.click("#to-files")
    files = [line.split("\t")[:3] for line in page.locator("#list tr").all_inner_texts()[1:]]
    assert files == [
        ["north/2026-01-10/7_left.jpg", "failed", REASONS["truncated"]],
        ["more.zip", "skipped", REASONS["archive"]],
    ]
    page.click("#to-retakes")
    expect(page.locator("#list")).to_contain_text(REASONS["too_dark"])
    expect(page.locator("#list")).not_to_contain_text(REASONS["truncated"])
    assert page.content().count("not a medical device") == 1


def test_the_status_follows_a_kill_a_refusal_and_a_rerun(screen, visit, tiny, tmp_path):
    archive, out = tmp_path / "a", tmp_path / "out"
    write_archive(archive, 2)
    screen(archive, out)
    page = visit(out)
    outcome, alerts = page.locator("#outcome"), page.locator("#alerts")
    expect(outcome).to_contain_text("It was clean")

    write_archive(archive, 2, start=2)
    command = [sys.executable, "-c", KILLED, "screen", archive, "--out", out, "--model", tiny]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert done.returncode == -signal.SIGKILL
    page.reload()
    expect(alerts).to_contain_text("A run has not finished")
    expect(outcome).not_to_contain_text("clean")

    with pytest.raises(UserError):
        screen(tmp_path / "unmounted", out)
    write_report(open_results(str(out), None))
    page.reload()
    expect(outcome).to_contain_text("It failed")
    expect(alerts).to_contain_text("unmounted")

    assert screen(archive, out)["rows_added"] == 0
    page.reload()
    expect(outcome).to_contain_text("It was clean")
    expect(alerts).to_be_empty()
    expect(page.locator(".visit")).to_have_count(2)
    assert page.locator("#runs td:nth-child(2)").all_text_contents() == [
        "clean",
        "interrupted",
        "clean",
    ]

    page.clock.install(time=now() + timedelta(hours=25))
    page.reload()
    expect(outcome).to_contain_text("It was clean")
    expect(alerts).to_be_empty()
    page.clock.fast_forward("02:00:00")
    expect(alerts).to_contain_text("This page is old")

    os.remove(out / "report/status.js")
    page.reload()
    expect(alerts).to_contain_text("The latest run cannot be read")


def test_the_page_works_from_a_moved_folder_with_any_names(screen, visit, tmp_path):
    archive = tmp_path / "a #%20?"
    write_archive(archive, 4)
    storage.write(f"{archive}/<script>=1+1'; --.jpg", encode(variant(7) // 10))
    storage.write(f"{archive}/<!--<b>cut.jpg", encode(variant(8))[:2000])
    (tmp_path / "m.csv").write_text(f"image,patient_id,site\n0_left.jpg,{SCRIPT},=1+1 & #\n")
    screen(archive, tmp_path / "out", manifest=str(tmp_path / "m.csv"))
    page = visit(shutil.move(tmp_path / "out", tmp_path / "moved #1"))

    assert pictures_load(page) == [True] * 5
    text = page.locator("main").inner_text()
    assert SCRIPT in text and "<script>=1+1'; --.jpg" in text and "<!--<b>cut.jpg" in text
    assert REASONS["truncated"] in text and "untrained" in text
    for width in (360, 768):
        page.set_viewport_size({"width": width, "height": 700})
        assert not overflows(page)
    page.select_option("#site", label="=1+1 & #")
    page.reload()
    page.click("a.thumb")
    assert SCRIPT in page.locator("#viewer-title").inner_text()
    page.keyboard.press("m")
    assert page.locator("#stage img").count() == 2 and all(pictures_load(page))
    assert page.evaluate("window.ran") is None
    page.click("#original")
    page.wait_for_url((archive / "0_left.jpg").as_uri())
    assert {urlsplit(url).scheme for url in page.requests} == {"file"}
