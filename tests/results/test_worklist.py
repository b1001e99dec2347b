import tempfile
from datetime import date, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from sslvnet.results.run import now
from tests.helpers import sql
from tests.rows import commit, row

CLEAR, BAD = "no_finding", "ungradable"
NOW = now()


def worklist(out, db, *parts, **settings):
    commit(out, db, *parts, at=NOW, **settings).engine.dispose()
    return sql(out, "SELECT * FROM worklist", db)


def test_a_visits_decision(tmp_path, db):
    cases = {
        "both clear": ([(CLEAR, "left"), (CLEAR, "right")], CLEAR),
        "one refer": ([(CLEAR, "left"), (CLEAR, "right"), ("refer", "right")], "refer"),
        "refer beats unreadable": ([("failed", "left"), ("refer", "right")], "refer"),
        "one unsure": ([(CLEAR, "left"), (CLEAR, "right"), ("review", "left")], "review"),
        "one eye only": ([(CLEAR, "left"), (CLEAR, "left")], "review"),
        "eyes unknown": ([(CLEAR, None), (CLEAR, None)], "review"),
        "one ungradable": ([(CLEAR, "left"), (BAD, "right")], BAD),
        "one failed": ([(CLEAR, "left"), ("failed", "right")], BAD),
        "one deferred": ([(CLEAR, "left"), ("deferred", "right")], BAD),
        "maybe another field": ([(CLEAR, "left"), (BAD, "right"), (CLEAR, "right")], BAD),
        "a sidecar": ([(CLEAR, "left"), (CLEAR, "right"), ("skipped", "right")], CLEAR),
    }
    rows = [
        row(f"{name}{n}", d, name, eye)
        for name, (images, _) in cases.items()
        for n, (d, eye) in enumerate(images)
    ]
    found = worklist(tmp_path, db, rows[::2], rows[1::2])
    assert {v["patient_id"]: v["decision"] for v in found} == {
        name: case[1] for name, case in cases.items()
    }
    order = ["refer", "review", BAD, CLEAR]
    assert [v["decision"] for v in found] == sorted((v["decision"] for v in found), key=order.index)


def test_equal_ids_from_other_sites_days_or_folders_stay_apart(tmp_path, db):
    day = date(2026, 1, 5)
    rows = [
        row("x/1", CLEAR, "7", "left", site="A", visit_date=day),
        row("y/2", CLEAR, "7", "right", site="A", visit_date=day),
        row("x/3", CLEAR, "7", "right", site="B", visit_date=day),
        row("x/4", CLEAR, "7", "right", site="A", visit_date=date(2026, 1, 6)),
        row("x/5", CLEAR, "7", "left"),
        row("y/6", CLEAR, "7", "right"),
        row("x/7", CLEAR),
        row("x/8", "refer"),
    ]
    found = worklist(tmp_path, db, rows[:1], rows[1:])
    assert (
        sorted((v["decision"], v["images"]) for v in found)
        == [(CLEAR, 1), (CLEAR, 2), ("refer", 1)] + [("review", 1)] * 4
    )


def test_a_visit_shows_its_findings_and_worst_image(tmp_path, db):
    worst = row(
        "r", "refer", "1", "right", labels=["amd", "other"], risk=0.99, gradcam_amd="/o/amd.jpg"
    )
    (visit,) = worklist(tmp_path, db, [worst], [row("l", "refer", "1", "left")])
    assert (visit["findings"], visit["worst_image"], visit["overlay"]) == (
        '["amd", "other", "glaucoma"]',
        "/a/r",
        "/o/amd.jpg",
    )


def test_the_same_bytes_count_once(tmp_path, db):
    first = [row("d/1", "refer", "1", "left", "A"), row("d/2", CLEAR, "2", "left", "B")]
    copies = [
        row("backup/1", "refer", "1", "left", "A"),
        row("x", "refer", content="A"),
        row("d/3", CLEAR, "2", "right", "B"),
    ]
    found = worklist(tmp_path, db, first, copies)
    assert [(v["decision"], v["images"]) for v in found] == [("refer", 1), ("review", 1)]
    # Once the first name holds other bytes, the referral lives on under its second.
    found = worklist(
        tmp_path, db, [row("d/1", CLEAR, "1", "left", "C"), row("y", CLEAR, "3", "left", "B")]
    )
    assert found[0]["worst_image"] == "/a/backup/1"
    assert [v["reason"] for v in found if v["patient_id"] == "3"] == ["duplicate_image"]


IMAGES = st.tuples(
    st.sampled_from(["x/1", "x/2", "x/3", "y/4", "y/5"]),
    st.sampled_from([CLEAR, CLEAR, "refer", "review", BAD, "failed"]),
    st.sampled_from(["1", "1", "2", None]),
    st.sampled_from(["left", "right", None]),
    st.sampled_from("ABCDE"),
)


@settings(max_examples=25)
@given(st.lists(IMAGES, min_size=1, max_size=10))
def test_any_history_gives_the_worklist_of_its_final_state(history):
    final = {image[0]: image for image in history}
    final = sorted(final.values(), key=lambda image: -history[::-1].index(image))
    with tempfile.TemporaryDirectory() as slow, tempfile.TemporaryDirectory() as direct:
        stepwise = worklist(slow, None, *([row(*image)] for image in history))
        at_once = worklist(direct, None, [row(*image) for image in final])
    columns = ("visit_id", "decision", "reason", "images", "worst_image", "findings")
    assert sorted([v[c] for c in columns] for v in stepwise) == sorted(
        [v[c] for c in columns] for v in at_once
    )
    assert any(v["decision"] == "refer" for v in stepwise) == any(
        image[1] == "refer" for image in final
    )
    assert all(
        v["left_eye"] == v["right_eye"] == CLEAR
        for v in stepwise
        if v["patient_id"] and v["decision"] == CLEAR
    )


def test_fields_say_when_a_retake_makes_up_and_when_an_eye_is_whole(tmp_path, db):
    def eyes(patient, *shots):
        return [
            row(f"{patient}{n}", d, patient, eye, field=f) for n, (d, eye, f) in enumerate(shots)
        ]

    rows = eyes("retake", (CLEAR, "left", None), (BAD, "right", None), (CLEAR, "right", None))
    rows += eyes("other", (CLEAR, "left", None), (BAD, "right", "macula"), (CLEAR, "right", "disc"))
    rows += eyes("two", *((CLEAR, eye, f) for eye in ("left", "right") for f in ("macula", "disc")))
    rows += eyes("twice", *((CLEAR, eye, "disc") for eye in ("left", "right") * 2))
    expected = {
        None: {"retake": BAD, "other": BAD, "two": CLEAR, "twice": CLEAR},
        1: {"retake": CLEAR, "other": BAD, "two": CLEAR, "twice": CLEAR},
        2: {"retake": BAD, "other": BAD, "two": CLEAR, "twice": "review"},
    }
    for fields, decisions in expected.items():
        found = worklist(tmp_path, db, [] if fields else rows, fields=fields)
        assert {v["patient_id"]: v["decision"] for v in found} == decisions


def test_a_file_that_lost_its_date_stays_in_its_visit(tmp_path, db):
    rows = [row(eye, CLEAR, "1", eye, visit_date=date(2020, 1, 1)) for eye in ("left", "right")]
    (visit,) = worklist(tmp_path, db, rows, [row("cut", "failed", "1", "left")], fields=1)
    assert (visit["decision"], str(visit["visit_date"])) == (BAD, "2020-01-01")


def test_two_of_one_side_are_reviewed_but_turned_pictures_are_not(tmp_path, db):
    seen = {"same": ("left", "left"), "turned": ("right", "left"), "unsure": ("left", None)}
    rows = [
        row(patient + eye, CLEAR, patient, eye, eye_seen=side)
        for patient, sides in seen.items()
        for eye, side in zip(("left", "right"), sides, strict=True)
    ]
    found = {v["patient_id"]: (v["decision"], v["reason"]) for v in worklist(tmp_path, db, rows)}
    assert found == {
        "same": ("review", "same_eye"),
        "turned": (CLEAR, None),
        "unsure": (CLEAR, None),
    }


def test_threat_to_sight_ranks_before_risk_and_can_be_set(tmp_path, db):
    retinopathy = {"labels": ["diabetic_retinopathy"], "risk": 0.5}
    rows = [row(f"grade {n}", "refer", f"grade {n}", dr_grade=n, **retinopathy) for n in (1, 2, 4)]
    rows += [
        row(name, "refer", name, labels=[name], risk=0.99) for name in ("myopia", "glaucoma", "new")
    ]
    rows.append(row("other eye", "refer", "grade 4", labels=["myopia"], risk=0.99))

    def ranked(*parts, **settings):
        found = worklist(tmp_path, db, *parts, **settings)
        return [v["patient_id"] + "!" * (v["urgency"] == "urgent") for v in found]

    assert ranked(rows) == ["grade 4!", "glaucoma!", "grade 2", "grade 1", "myopia", "new"]
    assert ranked(urgent="new, diabetic_retinopathy", routine="myopia") == (
        ["new!", "grade 4!", "grade 2!", "grade 1!", "myopia", "glaucoma"]
    )


def test_retakes_are_the_photographers_and_end_with_a_later_visit(tmp_path, db):
    rows = [
        row("1", "refer", "referred", "left"),
        row("2", BAD, "referred", "right", reason="blurred"),
        row("3", CLEAR, "one eye", "left"),
        row("4", CLEAR, "copying", "left"),
        row("5", "failed", "copying", "right", reason="truncated"),
        row("6", BAD, reason="not_fundus"),
    ]

    def retakes(*parts):
        worklist(tmp_path, db, *parts)
        return {
            tuple(r.values())
            for r in sql(tmp_path, "SELECT patient_id, eye, reason FROM retakes", db)
        }

    assert retakes(rows) == {("referred", "right", "blurred"), ("one eye", "right", "eye_missing")}
    later = {"visit_date": NOW.date() + timedelta(30), "written_at": NOW + timedelta(30)}
    again = [row(f"again {eye}", "refer", "referred", eye, **later) for eye in ("left", "right")]
    assert retakes(again) == {("one eye", "right", "eye_missing")}
