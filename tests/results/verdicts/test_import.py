from datetime import UTC, date, datetime

import openpyxl
import pytest

from sslvnet.cli.main import main
from sslvnet.errors import Busy, UserError
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.workflows.verdicts import BadRows, import_verdicts, write_sheet
from tests.grading import send, sheet, ungraded, visit, write_csv
from tests.helpers import sql
from tests.rows import commit, row

MARCH, MAY = date(2026, 3, 14), date(2026, 5, 20)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def stored(out, db=None, columns="patient_id, verdict, grader"):
    return sorted(tuple(r.values()) for r in sql(out, f"SELECT {columns} FROM verdicts", db))


def problems(out, folder, rows):
    with pytest.raises(BadRows) as caught:
        send(out, folder, rows)
    return [line.partition(", row ")[2] for line in caught.value.rows]


def moved(rows):
    return [each | {"status": "moved", "decision": None} for each in rows]


def test_a_workbook_goes_round_and_survives_a_rebuild(out, db, tmp_path):
    database = commit(out, db, visit("007", "refer") + visit("=1+1", "review") + visit("9"))
    path = str(tmp_path / "work.xlsx")
    assert write_sheet(str(out), path, db) == {"sheet": path, "visits": 3, "cleared_sample": 1}
    book = openpyxl.load_workbook(path)
    header = [cell.value for cell in book.active[1]]
    ids = [line[header.index("patient_id")] for line in list(book.active.rows)[1:]]
    assert [(c.value, c.data_type) for c in ids] == [("007", "s"), ("=1+1", "s"), ("9", "s")]
    for name, text in {"verdict": "Refer ", "findings": "Glaucoma; DR", "note": "é, ok"}.items():
        book.active.cell(2, header.index(name) + 1, text)
    book.save(path)
    with pytest.raises(UserError, match="not imported"):
        write_sheet(str(out), path, db)

    first, again = (import_verdicts(str(out), path, db, grader="Ann") for _ in range(2))
    assert (first["added"], first["blank"], again["added"], again["unchanged"]) == (1, 2, 0, 1)
    assert database.record.verdicts.numbers() == [1]
    assert import_verdicts(str(out), path, db, grader="Bob")["added"] == 1
    database.rebuild()
    said = ("007", '["diabetic_retinopathy", "glaucoma"]', "é, ok")
    assert stored(out, db, "grader, patient_id, findings, note") == [("Ann", *said), ("Bob", *said)]
    assert ungraded(out, db) == ["9", "=1+1"]
    assert write_sheet(str(out), path, db)["visits"] == 2


def test_every_bad_row_is_named_and_nothing_is_imported(out, tmp_path, capsys):
    rows = [r for n in range(1, 10) for r in visit(str(n), "refer", visit_date=MARCH)]
    commit(out, None, rows)
    good = {"patient_id": "1", "date": "14/03/2026", "verdict": "refer"}
    changes = [
        ({}, None),
        ({"verdict": "no_finding"}, "row 2 says otherwise"),
        ({"patient_id": "2", "verdict": "maybe"}, "verdict is 'maybe'"),
        ({"patient_id": "3", "findings": "glaucomma"}, "'glaucomma' is no finding"),
        ({"patient_id": "4", "verdict": "", "findings": "amd"}, "no verdict"),
        ({"patient_id": "5", "verdict": "normal", "dr_grade": "2"}, "yet it finds"),
        ({"patient_id": "6", "date": "20/05/2026"}, "no visit on 2026-05-20"),
        ({"patient_id": "7", "date": "soon"}, "visit_date is 'soon'"),
        ({"patient_id": "8", "eye": "middle"}, "eye is 'middle'"),
        ({"patient_id": "9", "dr_grade": "0", "findings": "dr"}, "contradicts"),
        ({"patient_id": "99"}, "not on the worklist"),
        ({"patient_id": ""}, "names no patient"),
    ]
    table = write_csv(tmp_path / "t.csv", [good | change for change, _ in changes])
    assert main(["verdicts", "import", str(out), table]) == 2
    *lines, last = capsys.readouterr().err.splitlines()
    for number, (line, (_, cause)) in enumerate(zip(lines, changes[1:], strict=True), 3):
        assert f"row {number}: " in line and cause in line
    assert "Nothing was imported" in last and not Record(str(out)).verdicts.numbers()

    done = send(out, tmp_path, [good, good | {"patient_id": "99"}], skip_unmatched=True)
    assert (done["added"], len(done["left_out"])) == (1, 1)


def test_a_verdict_covers_only_the_photographs_on_the_sheet(out, db, tmp_path):
    commit(out, db, visit("1", "refer") + visit("2", "refer"))
    filled = [r | {"verdict": "no_finding"} for r in sheet(out, tmp_path, db)]
    commit(out, db, [row("x/1_left_b.jpg", "no_finding", "1", "left")])
    send(out, tmp_path, filled, db)
    assert ungraded(out, db) == ["1"]
    commit(out, db, [row("x/2_left_b.jpg", "no_finding", "2", "left")])
    assert send(out, tmp_path, filled, db)["unchanged"] == 2
    assert ungraded(out, db) == ["1", "2"]
    send(out, tmp_path, [r | {"verdict": "no_finding"} for r in sheet(out, tmp_path, db)], db)
    assert ungraded(out, db) == []


def test_a_table_sent_again_does_not_grade_a_new_photograph(out, tmp_path):
    commit(out, None, visit("1", "refer", visit_date=MARCH))
    line = {"patient": "1", "date": "14 Mar 2026", "verdict": "no finding"}
    send(out, tmp_path, [line])
    commit(out, None, [row("x/new.jpg", "refer", "1", "right", visit_date=MARCH)])
    send(out, tmp_path, [line])
    send(out, tmp_path, [line | {"note": "reworded"}])
    assert ungraded(out) == ["1"]
    send(out, tmp_path, [line | {"graded_on": "2026-03-20"}])
    assert ungraded(out) == []


def test_nor_does_it_grade_an_older_one_that_joins_an_undated_visit(out, tmp_path):
    commit(out, None, visit("1", "refer", written_at=datetime(2026, 3, 14, tzinfo=UTC)))
    send(out, tmp_path, [{"patient": "1", "verdict": "no finding"}])
    older = row("x/old.jpg", "refer", "1", "left", written_at=datetime(2026, 3, 13, tzinfo=UTC))
    commit(out, None, [older])
    assert send(out, tmp_path, [{"patient": "1", "verdict": "no finding"}])["unchanged"] == 1
    assert ungraded(out) == ["1"]


def test_a_sheet_follows_its_photographs(out, db, tmp_path, capsys):
    rows = {name: visit(name, "refer") for name in "1234"}
    commit(out, db, [r for own in rows.values() for r in own])
    filled = [r | {"verdict": "refer"} for r in sheet(out, tmp_path, db)]
    elsewhere = [r | {"uri": r["uri"].replace("/x/", "/y/")} for r in rows["1"]]
    renamed = [r | {"uri": r["uri"].replace("2_", "20_"), "patient_id": "20"} for r in rows["2"]]
    split = [rows["3"][0] | {"uri": "/a/x/30_left.jpg", "patient_id": "30"}]
    retracted = [r | {"status": "retracted"} for r in rows["4"]]
    closings = moved(rows["1"] + rows["2"] + rows["3"][:1])
    commit(out, db, elsewhere + renamed + split + retracted + closings + visit("2", folder="z"))
    table = write_csv(tmp_path / "t.csv", filled)
    assert main(["verdicts", "import", str(out), table, *["--db", db] * bool(db)]) == 3
    told = capsys.readouterr().err
    assert all(text in told for text in ("patient 20,", "several visits", "no longer"))
    assert stored(out, db) == [("1", "refer", None), ("20", "refer", None)]
    assert ungraded(out, db) == ["2", "3", "30"]


def test_a_graders_referral_is_not_lost_when_a_cleared_visit_changes(out, db, tmp_path):
    rows = visit("1") + visit("2") + visit("3")
    commit(out, db, rows)
    send(out, tmp_path, [{"patient": name, "verdict": "refer"} for name in "123"], db)
    corrected = [each | {"patient_id": "10"} for each in rows[:2]]
    commit(out, db, [*corrected, row("x/2_left_b.jpg", "no_finding", "2", "left")])
    assert sorted(r["patient_id"] for r in sheet(out, tmp_path, db, sample="0")) == ["10", "2"]


def test_a_sheet_needs_its_key_and_not_its_ids_or_dates(out, tmp_path):
    commit(out, None, visit("007", "refer", visit_date=MARCH) + visit("7", "review"))
    one, two = (r | {"verdict": "refer"} for r in sheet(out, tmp_path))
    assert "sorted" in problems(out, tmp_path, [one, two | {"patient_id": "007"}])[0]
    assert "changed" in problems(out, tmp_path, [one | {"sheet_key": one["sheet_key"][:-1]}])[0]
    send(out, tmp_path, [one | {"patient_id": "7", "visit_date": "3/4/26"}, two | {"verdict": ""}])
    assert ungraded(out) == ["7"]


def test_lost_zeros_are_found_unless_two_patients_fit(out, tmp_path):
    commit(out, None, visit("0042") + visit("007") + visit("7") + visit("0100"))
    send(out, tmp_path, [{"patient": name, "verdict": "refer"} for name in ("42", "100.0")])
    assert ungraded(out) == ["007", "7"]
    seven = {"patient": "7", "verdict": "refer"}
    assert "may be 007 or 7" in problems(out, tmp_path, [seven])[0]
    send(out, tmp_path, [seven, {"patient": "0042", "verdict": "refer"}])
    assert ungraded(out) == ["007"]


def test_a_row_must_fit_one_visit(out, tmp_path):
    old = datetime(2025, 3, 14, tzinfo=UTC)
    rows = visit("5", site="North") + visit("5", site="south") + visit("8", written_at=old)
    rows += visit("6", visit_date=MARCH) + visit("6", folder="may", visit_date=MAY)
    commit(out, None, rows)
    lines = [{"patient": name, "verdict": "refer"} for name in "568"]
    sites, visits, undated = problems(out, tmp_path, [*lines[:2], lines[2] | {"date": MARCH}])
    assert "'North' and 'south'" in sites and "2 visits" in visits and "no date" in undated
    more = [{"site": " NORTH"}, {"date": MAY}, {"date": "2025-03-15"}]
    send(out, tmp_path, [line | each for line, each in zip(lines, more, strict=True)])
    graded = sql(out, "SELECT site, patient_id, visit_date FROM visits WHERE graded = 1")
    expected = {("North", "5", None), (None, "6", str(MAY)), (None, "8", None)}
    assert {tuple(each.values()) for each in graded} == expected


def test_one_eye_does_not_close_a_visit(out, tmp_path):
    commit(out, None, [*visit("1", "refer"), row("2.jpg", "refer", "2")])
    left, right = ({"patient": "1", "eye": eye, "verdict": "no_finding"} for eye in ("OS", "R"))
    send(out, tmp_path, [left])
    assert ungraded(out) == ["1", "2"]
    assert "left eye" in problems(out, tmp_path, [left | {"patient": "2"}])[0]
    send(out, tmp_path, [right, left | {"patient": "2", "eye": "both"}])
    assert ungraded(out) == []


def test_a_worklist_export_is_not_taken_for_the_graders_findings(out, tmp_path):
    commit(out, None, visit("1", "refer"))
    line = {"patient_id": "1", "findings": "glaucoma", "worst_image": "a", "verdict": "refer"}
    with pytest.raises(UserError, match="findings are the model's"):
        send(out, tmp_path, [line])


def test_an_import_runs_beside_a_night_but_not_beside_another(bucket, tmp_path):
    out = f"{bucket}/out"
    record = commit(out, None, visit("1", "refer")).record
    filled = [r | {"verdict": "refer"} for r in sheet(out, tmp_path)]
    with exclusive(record, "verdicts"), pytest.raises(Busy):
        send(out, tmp_path, filled)
    with exclusive(record):
        send(out, tmp_path, filled)
    assert ungraded(out) == []
