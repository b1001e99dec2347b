"""The morning page over made-up rows."""

import io
import json
import re
from datetime import date, timedelta

import pytest
from PIL import Image
from playwright.sync_api import expect

from sslvnet.io import storage
from sslvnet.io.columns import to_table
from sslvnet.report import morning
from sslvnet.report.links import Links
from sslvnet.report.morning import write_report
from sslvnet.report.status import page_is_behind, write_status
from sslvnet.results.reasons import REASONS
from sslvnet.results.record import Record
from sslvnet.results.run import Run, now
from sslvnet.results.sql.database import Database
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.screening.erased import as_table
from sslvnet.screening.identity import patient_key
from sslvnet.screening.row import Row
from tests.browser import overflows
from tests.helpers import encode, sslvnet, variant
from tests.rows import commit, row

PICTURE = "/elsewhere/retinas/00/0.jpg"


def eyes(patient, right, left, site="north", day=1, **more):
    """A visit. `more` goes to its left eye."""
    shared = {"site": site, "visit_date": date(2026, 3, day), "retina": PICTURE}
    return [
        row(f"{site}/{'ab'[day - 1]}/{patient}_{eye}.jpg", decision, str(patient), eye, **shared)
        | (more if eye == "left" else {})
        for eye, decision in (("right", right), ("left", left))
        if decision
    ]


def patients(page):
    return [name.removeprefix("Patient ") for name in page.locator(".visit h3").all_inner_texts()]


def focused(page):
    return page.evaluate("document.activeElement.getAttribute('aria-label')")


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    out = tmp_path_factory.mktemp("clinic")
    storage.write(f"{out}/retinas/00/0.jpg", encode(variant(0)))
    storage.write(f"{out}/gradcam/m/00/0.jpg", encode(variant(1)))
    commit(
        out,
        None,
        eyes(153, "no_finding", "no_finding") + eyes(9, "no_finding", "refer", labels=["myopia"]),
        at=now() - timedelta(days=400),
    )
    new = Row()
    new.set_by_label("prob", {"retinal_detachment": 0.93})
    new.set_by_label("gradcam", {"retinal_detachment": "/elsewhere/gradcam/m/00/0.jpg"})
    both = eyes(153, "refer", "refer", day=2, prob_glaucoma=0.88, prob_amd=0.01)
    both[0] |= {"labels": ["amd"], "prob_amd": 0.97, "prob_glaucoma": 0.06}
    tonight = [
        *both,
        *eyes(112, "refer", "ungradable", reason="blurred"),
        *eyes(12, "no_finding", "refer", labels=["cataract"], prob_cataract=0.77),
        *eyes(12, "review", None, "south"),
        *eyes(5, "no_finding", "refer", labels=["retinal_detachment"], more_labels=new.more_labels),
        *eyes(6, "no_finding", "no_finding"),
        *eyes(8, "no_finding", "failed", reason="truncated", retina=None),
        *(each for n in range(1000, 1060) for each in eyes(n, "no_finding", None, "west")),
    ]
    write_report(commit(out, None, tonight))
    return out


def test_each_finding_stands_beside_its_own_eye(visit, clinic):
    page = visit(clinic)
    card = page.locator(".visit", has_text="Patient 153")
    found = [card.locator(f"[data-eye={eye}] .found").inner_text() for eye in ("right", "left")]
    assert [text.split() for text in found] == [["AMD", "97%"], ["Glaucoma", "88%"]]
    assert "Previous visit: 2026-03-01 · No finding" in card.inner_text()
    lone = page.locator(".visit", has_text="south")
    assert "No photograph" in lone.locator("[data-eye=left]").inner_text()


def test_the_list_is_every_open_visit_most_urgent_first(visit, clinic):
    page = visit(clinic)
    first = patients(page)
    assert first[:5] == ["153", "112", "12", "9", "5"]
    page.click("#page-after")
    everyone = first + patients(page)
    assert sorted(map(int, everyone)) == [5, 8, 9, 12, 12, 112, 153, *range(1000, 1060)]
    expect(page.locator("#left-out")).to_be_hidden()


@pytest.mark.parametrize(
    ("control", "value", "expected"),
    [
        ("search", " NORTH  12", ["12", "112"]),
        ("search", "153_left.jpg", ["153"]),
        ("search", "north/a/6_", ["6"]),
        ("search", "2026-03-02", ["153"]),
        ("search", "97", []),
        ("search", "north 4", []),
        ("site", "south", ["12"]),
        ("finding", "retinal_detachment", ["5"]),
        ("urgency", "urgent", ["153", "112"]),
        ("night", "earlier", ["9"]),
    ],
)
def test_filters_and_search(visit, clinic, control, value, expected):
    page = visit(clinic)
    (page.fill if control == "search" else page.select_option)(f"#{control}", value)
    assert patients(page) == expected


def test_filters_and_focus_survive_back(visit, clinic):
    page = visit(clinic)
    page.select_option("#finding", "glaucoma")
    page.fill("#search", "north")
    target = "Patient 112, Left eye: Not readable"
    page.get_by_label(target).click()
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    assert focused(page) == target

    page.get_by_label("Patient 153, Left eye").focus()
    page.goto((clinic / "retinas/00/0.jpg").as_uri())
    page.go_back()
    assert page.input_value("#finding") == "glaucoma" and page.input_value("#search") == "north"
    assert patients(page) == ["153", "112"]
    assert focused(page) == "Patient 153, Left eye: Refer"


def test_the_keyboard_alone(visit, clinic):
    page = visit(clinic)
    press, title = page.keyboard.press, page.locator("#viewer-title")
    page.keyboard.type("/north")
    for _ in range(6):
        press("Tab")
    assert focused(page) == "Patient 153, Right eye: Refer"
    press("Enter")
    press("p")
    expect(page.locator("#stage figcaption").last).to_contain_text("2026-03-01 · Right eye")
    for key, expected in (
        ("ArrowLeft", "153 · Right"),
        ("ArrowRight", "153 · Left"),
        ("ArrowRight", "112 · Right"),
        ("ArrowLeft", "153 · Left"),
        ("ArrowDown", "112 · Right"),
        ("ArrowDown", "12 · Right"),
        ("ArrowDown", "9 · Right"),
        ("ArrowDown", "5 · Right"),
        ("ArrowRight", "5 · Left"),
    ):
        press(key)
        expect(title).to_have_text(f"Patient {expected} eye")
    expect(page.locator("#stage figure")).to_have_count(1)

    press("z")
    press("ArrowRight")
    place = page.locator(".pane").evaluate("pane => pane.scrollLeft")
    press("m")
    expect(page.locator(".legend")).to_contain_text("Retinal detachment map")
    assert page.locator(".pane").evaluate("pane => pane.scrollLeft") == pytest.approx(place, abs=1)
    press("m")
    expect(page.locator(".legend")).to_have_count(0)
    press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    assert focused(page) == "Patient 5, Left eye: Refer"


def test_red_free_is_the_green_channel(visit, clinic):
    page = visit(clinic)
    page.click("a.thumb")

    def centre():
        page.locator("#stage img").evaluate("image => image.decode()")
        shot = Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB")
        return shot.getpixel((shot.width // 2, shot.height // 3))

    red, green, _ = centre()
    page.click("#red-free")
    assert red > 1.5 * green and centre() == pytest.approx(
        (255 * (green / 255) ** 0.75,) * 3, abs=3
    )


def test_the_viewer_crosses_pages_and_returns_to_the_right_one(visit, clinic):
    page = visit(clinic)
    page.locator("a.thumb").last.click()
    page.keyboard.press("ArrowDown")
    name = page.locator("#viewer-title").inner_text().split(" · ")[0]
    page.evaluate("() => [1, 2].forEach(() => document.getElementById('close').click())")
    expect(page.locator("#page")).to_have_text("Page 2 of 2")
    assert f"Patient {patients(page)[0]}" == name and focused(page).startswith(name)


@pytest.mark.parametrize("size", [(768, 1024), (1024, 768)])
def test_a_tablet_shows_everything_without_scrolling_sideways(visit, clinic, size):
    page = visit(clinic, *size, has_touch=True)
    for view in ("retakes", "files", "runs", "visits"):
        page.tap(f"#to-{view}")
        assert not overflows(page)
    page.tap("a.thumb")
    page.tap("#photo-after")
    expect(page.locator("#viewer-title")).to_have_text("Patient 153 · Left eye")
    for part in (*page.locator(".tools button").all(), page.locator("#stage")):
        expect(part).to_be_in_viewport(ratio=1)
    assert min(page.locator("#stage").bounding_box()[side] for side in ("width", "height")) > 600


def test_retakes_do_not_depend_on_the_visits_decision(visit, clinic):
    page = visit(clinic)
    page.click("#to-retakes")
    expect(page.locator("#shown")).to_have_text("62 retakes")
    page.select_option("#site", "north")
    (cells,) = (line.split("\t") for line in page.locator("#list tr").all_inner_texts()[1:])
    assert cells[:6] == ["112", "north", "2026-03-01", "Left eye", REASONS["blurred"], "Refer"]
    page.click("#list a")
    expect(page.locator("#viewer-title")).to_have_text("Patient 112 · Left eye")


def test_a_bad_export_is_the_operators_and_no_retake(visit, tmp_path):
    rows = eyes(1, "no_finding", "ungradable", reason="swapped_colours")
    page = visit(write_report(commit(tmp_path, None, rows)))
    assert page.locator("nav span").all_inner_texts()[:3] == ["1", "0", "1"]
    page.click("#to-files")
    expect(page.locator("#list")).to_contain_text(REASONS["swapped_colours"])


def test_a_refused_nights_words_do_not_outlive_an_erasure(tmp_path):
    database = commit(tmp_path, None, eyes(1, "refer", "refer"))
    record = database.record
    refused = Run(archive="/a", model_id="", outcome="failed", problems=["row 2: P7734 is twice"])

    def everything():
        write_report(database)
        return "".join(path.read_text() for path in (tmp_path / "report").iterdir())

    write_status(record, refused)
    assert "P7734" in everything()
    record.erasures.append(as_table(["mark"]))
    assert "P7734" not in everything()
    assert '"outcome": "failed"' in (tmp_path / "report/status.js").read_text()


def listed(page):
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page)[1])
    return [each[data["fields"]["visit"].index("patient")] for each in data["listed"]]


def test_a_graded_visit_leaves_and_returns_with_a_new_photograph(tmp_path, db):
    def page():
        assert page_is_behind(database.record)
        text = storage.read(write_report(database)).decode()
        assert not page_is_behind(database.record)
        return text

    graded = eyes(1, "refer", "refer")
    database = commit(tmp_path, db, graded + eyes(2, "review", "review"))
    assert listed(page()) == ["1", "2"]
    verdict = Verdict(
        verdict_id="v",
        patient=patient_key(None, "north", "1"),
        verdict="refer",
        grader="Ngozi",
        photographs=[each["content_hash"] for each in graded],
    )
    database.record.verdicts.append(to_table(Verdict, [verdict]))
    database.catch_up()
    assert listed(page()) == ["2"]
    commit(tmp_path, db, [graded[0] | {"uri": "/a/again.jpg", "content_hash": "new"}])
    assert listed(text := page()) == ["1", "2"] and "Ngozi" in text


def test_visits_past_the_limit_are_announced_and_can_be_seen(visit, clinic, tmp_path, monkeypatch):
    monkeypatch.setattr(morning, "MOST", 10)
    database = Database(Record(str(clinic)))
    (tmp_path / "few.html").write_text(
        morning.render_report(database, Links(database.record, False))
    )
    page = visit(tmp_path / "few.html")
    assert page.locator(".tile b").all_inner_texts() == ["2", "5", "61", "1", "1"]
    page.fill("#search", "north 8")
    assert not patients(page)
    expect(page.locator("#left-out")).to_contain_text("57 less urgent open visits and 1 cleared")
    page.click("#to-retakes")
    expect(page.locator("#left-out")).to_contain_text("52 more retakes")

    to = tmp_path / "one.html"
    sslvnet("report", clinic, "--site", " North", "--patient", "8", "--to", to)
    page = visit(to)
    assert patients(page) == ["8"]
    assert page.locator("img").evaluate("image => image.decode().then(() => true)")
    assert "--to" in sslvnet("report", clinic, "--site", "north", code=2).stderr


@pytest.mark.parametrize("by", ["site", "folder"])
def test_a_jump_is_flagged(tmp_path, db, by):
    def night(name, source, referred, total=400):
        more = {"site": source} if by == "site" else {}
        return [
            row(f"{source}/{name}{n}", "refer" if n < referred else "no_finding", **more)
            for n in range(total)
        ]

    before = night("a", "north", 40) + night("a", "south", 200)
    commit(tmp_path, db, before, at=now() - timedelta(days=3))
    database = commit(tmp_path, db, night("b", "north", 160) + night("b", "south", 210))
    page = storage.read(write_report(database)).decode()
    north, south = page.split('id="trends"')[1].split("</table>")[0].split("<tr>")[2:]
    assert "north" in north and "40% ▲ jump<td>10%" in north and "jump" not in south
    assert len(listed(page)) == 240 + 800
