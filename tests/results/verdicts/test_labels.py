import pytest

from sslvnet.model.outputs import LABELS
from sslvnet.workflows.verdicts import write_labels
from tests.grading import read_csv, send, sheet, visit
from tests.rows import commit, row

HEALTHY, UNKNOWN = "10000000/0", None


def labels(tmp_path, **options):
    """By file: a figure for each of LABELS, then the grade. A dot is unknown."""
    write_labels(str(tmp_path / "out"), str(tmp_path / "labels.csv"), **options)
    return {
        line["image"].rpartition("/")[2].removesuffix(".jpg"): "".join(
            line.get(name) or "." for name in LABELS
        )
        + f"/{line['dr_grade'] or '.'}"
        for line in read_csv(tmp_path / "labels.csv")
    }


def said(verdict, findings="", eye="", grader="", **more):
    return {"verdict": verdict, "findings": findings, "eye": eye, "grader": grader} | more


@pytest.mark.parametrize(
    ("rows", "left", "right"),
    [
        ([said("no_finding")], HEALTHY, HEALTHY),
        ([said("refer", "glaucoma")], ".0.00000/0", ".0.00000/0"),
        ([said("refer", dr_grade=3)], "..000000/.", "..000000/."),
        ([said("refer")], UNKNOWN, UNKNOWN),
        ([said("ungradable")], UNKNOWN, UNKNOWN),
        ([said("refer", eye="left")], "0......./.", UNKNOWN),
        ([said("refer", "glaucoma", "left")], "00100000/0", UNKNOWN),
        ([said("refer", "amd", "both", dr_grade=2)], "01001000/2", "01001000/2"),
        ([said("refer", "amd", "left"), said("no_finding", eye="right")], "00001000/0", HEALTHY),
        ([said("no_finding", grader="a"), said("refer", "amd", grader="b")], *[".000.000/0"] * 2),
        ([said("no_finding", grader="a"), said("refer", grader="b")], UNKNOWN, UNKNOWN),
        (
            [said("refer", "amd", "left", "a"), said("refer", "amd", "", "b")],
            "00001000/0",
            ".000.000/0",
        ),
    ],
)
@pytest.mark.parametrize("on_sheet", [True, False])
def test_an_eye_gets_only_what_was_said_of_it(tmp_path, rows, left, right, on_sheet):
    out = tmp_path / "out"
    commit(out, None, visit("1", "refer"))
    whose = sheet(out, tmp_path)[0] if on_sheet else {"patient_id": "1"}
    send(out, tmp_path, [whose | each for each in rows])
    found = labels(tmp_path)
    assert (found.get("1_left"), found.get("1_right")) == (left, right)


def test_a_graders_last_word_stands(tmp_path):
    out = tmp_path / "out"
    commit(out, None, visit("1", "refer"))
    (line,) = sheet(out, tmp_path)
    for eye in ("left", "right", "left"):
        send(out, tmp_path, [line | said("refer", "amd", eye)])
        assert labels(tmp_path) == {f"1_{eye}": "00001000/0"}
    send(out, tmp_path, [line | said("no_finding")])
    assert labels(tmp_path) == {"1_left": HEALTHY, "1_right": HEALTHY}
    assert labels(tmp_path, only=["diabetic_retinopathy"])["1_left"] == ".0....../0"


def test_doubtful_photographs_get_no_labels_and_namesakes_stay_apart(tmp_path):
    out = tmp_path / "out"
    rows = visit("1", "ungradable", site="north") + visit("1", "failed", site="south")
    shared = [row(f"{name}.jpg", "no_finding", name, "left", content="same") for name in "23"]
    commit(out, None, rows + shared)
    send(out, tmp_path, [line | said("no_finding") for line in sheet(out, tmp_path)])
    commit(out, None, [row("north/later.jpg", "no_finding", "1", "left", site="north")])
    labels(tmp_path)
    assert [(r["image"], r["patient_id"]) for r in read_csv(tmp_path / "labels.csv")] == [
        ("/a/north/1_right.jpg", "north/1"),
        ("/a/south/1_right.jpg", "south/1"),
    ]
