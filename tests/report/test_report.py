import shutil
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from sslvnet.io import storage
from sslvnet.report.morning import SHOWN, write_report
from sslvnet.results.reasons import REASONS
from tests.browser import open_page
from tests.helpers import encode, sslvnet, variant, write_archive
from tests.rows import commit, row

SCRIPT = "<script>window.ran=1<\\/script><img src=x onerror=window.ran=1>"


def fill(screen, archive, out, tmp_path):
    write_archive(archive, 4)
    storage.write(f"{archive}/<script>=1+1'; --.jpg", encode(variant(7) // 10))
    storage.write(f"{archive}/<b>cut.jpg", encode(variant(8))[:2000])
    (tmp_path / "m.csv").write_text(f"image,patient_id,site\n0_left.jpg,{SCRIPT},=1+1\n")
    screen(archive, out, manifest=str(tmp_path / "m.csv"))


def pictures_load(page):
    page.evaluate("document.querySelectorAll('img').forEach(image => image.loading = 'eager')")
    page.wait_for_load_state("networkidle")
    return page.evaluate(
        "Promise.all([...document.images].map(i => i.decode().then(() => true, () => false)))"
    )


def test_the_page_works_from_a_moved_folder(screen, tmp_path):
    fill(screen, tmp_path / "a", tmp_path / "out", tmp_path)
    moved = shutil.move(tmp_path / "out", tmp_path / "moved #1")
    with open_page((moved / "report/index.html").as_uri()) as (page, requests):
        assert pictures_load(page) == [True] * 7
        text = page.locator("main").text_content()
        assert SCRIPT in text and "<script>=1+1'; --.jpg" in text and "<b>cut.jpg" in text
        assert REASONS["truncated"] in text and "untrained" in text
        assert page.evaluate("window.ran") is None
        assert {urlsplit(url).scheme for url in requests} == {"file"}

        visible = page.locator(".visit:visible")
        assert visible.count() == 5
        page.click(".tile[data-decision=ungradable]")
        assert visible.count() == 2
        page.select_option("#decision", "")
        page.select_option("#label", "other")
        assert visible.count() == 3
        page.fill("#search", "=1+1")
        assert visible.count() == 1
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_works_from_s3_through_presigned_links(screen, bucket, tmp_path):
    fill(screen, tmp_path / "a", f"{bucket}/out", tmp_path)
    link = sslvnet("report", f"{bucket}/out").stdout.strip()
    with open_page(link) as (page, requests):
        assert pictures_load(page) == [True] * 7
        assert all(
            "X-Amz-Signature" in url and urlsplit(url).netloc == urlsplit(link).netloc
            for url in requests
        )


@pytest.mark.parametrize("by", ["site", "folder"])
def test_a_jump_is_flagged_and_the_page_stays_bounded(tmp_path, db, by):
    def night(name, source, referred, total=400):
        more = {"site": source} if by == "site" else {}
        return [
            row(f"{source}/{name}{n}", "refer" if n < referred else "no_finding", **more)
            for n in range(total)
        ]

    commit(
        tmp_path,
        db,
        night("a", "north", 40) + night("a", "south", 200),
        at=datetime.now(UTC) - timedelta(days=3),
    )
    page = storage.read(
        write_report(commit(tmp_path, db, night("b", "north", 160) + night("b", "south", 210)))
    ).decode()
    north, south = page.split('id="trends"')[1].split("<tr>")[2:]
    assert (
        "north" in north
        and "40% ▲ jump<td>10%" in north
        and "jump" not in south.split("</table>")[0]
    )
    assert (
        page.count("<article") == SHOWN["refer"] + SHOWN["no_finding"] and "of 800 visits" in page
    )
