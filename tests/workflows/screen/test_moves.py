"""Every result is on the right patient, whatever becomes of its file."""

import json
import os
import shutil
from datetime import date

import pytest
from PIL import Image

from sslvnet.cli.main import main
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.workflows.retract import retract
from tests import nights
from tests.forms import dicom
from tests.helpers import current, encode, parquet_rows, sql, variant, write_archive
from tests.nights import SITES, YEAR, decisions, put

CLEAR = "no_finding"


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def without_paths(out, db=None):
    visits = sql(out, "SELECT * FROM worklist ORDER BY visit_id", db)
    return [visit | {"worst_image": None, "result_id": None} for visit in visits]


def test_a_renamed_file_takes_its_result_to_the_new_patient(screen, archive, out, db):
    storage.write(f"{archive}/1_left.jpg", encode(variant(1)))
    screen(archive, out, db=db)
    before = current(out, db)["1_left.jpg"]
    os.rename(archive / "1_left.jpg", archive / "2_left.jpg")
    second = screen(archive, out, db=db)
    assert (second["screened"], second["moved"], second["outcome"]) == (0, 1, "clean")
    assert decisions(out, db) == [("2", "refer")]
    (after,) = current(out, db).values()
    assert (after["prob_other"], after["retina"]) == (before["prob_other"], before["retina"])
    history = sql(out, "SELECT patient_id, status FROM results ORDER BY id", db)
    assert [tuple(row.values()) for row in history] == [
        ("1", "screened"),
        ("2", "screened"),
        ("1", "moved"),
    ]


def test_two_issuers_are_two_patients_and_a_dry_run_shows_it(screen, archive, out, db):
    for number, issuer in enumerate(("North", "South", " north")):
        tags = {"PatientID": "7", "IssuerOfPatientID": issuer, "StudyDate": "20260131"}
        storage.write(f"{archive}/IM{number}", dicom(variant(number), ImageLaterality="L", **tags))
    sample = screen(archive, out, dry_run=True)["samples"][1]
    shown = [sample[name] for name in ("patient_id", "issuer", "visit_date", "eye")]
    assert shown == ["7", "South", date(2026, 1, 31), "left"]
    screen(archive, out, db=db)
    assert sorted(visit["images"] for visit in sql(out, "SELECT * FROM worklist", db)) == [1, 2]


def test_exif_dates_tell_visits_apart(screen, archive, out):
    for number, taken in enumerate(("2025:03:14 09:00:00", "2026:03:14 09:00:00")):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = taken
        storage.write(f"{archive}/1_left_{number}.jpg", encode(variant(number), exif=exif))
    screen(archive, out)
    days = sql(out, "SELECT visit_date FROM worklist ORDER BY 1")
    assert [day["visit_date"] for day in days] == ["2025-03-14", "2026-03-14"]


@pytest.mark.parametrize(("shown", "expected"), [("refer", "refer"), (CLEAR, "review")])
def test_the_same_bytes_at_two_sites_flag_both(night, archive, out, db, shown, expected):
    for site in ("north", "south"):
        put(archive / f"{site}/5_left.jpg", shown)
        put(archive / f"{site}/5_right.jpg", f"{CLEAR} {site}")
        night(archive, out, db=db, pattern=SITES)
    visits = sql(out, "SELECT decision, reason, findings FROM worklist", db)
    findings = json.dumps(["glaucoma"] * (shown == "refer"))
    assert [tuple(v.values()) for v in visits] == [(expected, "duplicate_image", findings)] * 2
    (archive / "north/5_left.jpg").unlink()
    night(archive, out, db=db)
    assert decisions(out, db) == sorted([("5", "review"), ("5", shown)])


@pytest.mark.parametrize("pattern", [SITES, None])
def test_a_sites_or_folders_case_does_not_split_a_visit(night, archive, out, db, pattern):
    put(archive / "north/4_left", f"{CLEAR} left")
    put(archive / "North/4_right", f"{CLEAR} right")
    night(archive, out, db=db, pattern=pattern)
    assert decisions(out, db) == [("4", CLEAR)]


def test_out_remembers_its_settings_until_told_to_forget(
    night, archive, out, tmp_path, real_models
):
    put(archive / "north/4_left", "refer")
    (archive / "m.csv").write_text("image,visit_date\nnorth/4_left,14/03/2026\n")
    old, new = (bundle.location for bundle in real_models)
    night(archive, out, model=old, pattern=SITES, manifest=str(archive / "m.csv"), fields=2)
    (tmp_path / "bad.csv").write_text("image,site\nelsewhere.jpg,x\n")
    assert (
        night(archive, out, model=None, manifest=str(tmp_path / "bad.csv"))["outcome"] == "failed"
    )

    archive = shutil.move(archive, tmp_path / "moved")
    later = night(archive, out, model=None, rescreen=True)
    assert [later[name] for name in ("model", "pattern", "fields")] == [old, SITES, 2]
    assert night(archive, out, model=new, rescreen=True)["refer"] == 1
    row = current(out)["4_left"]
    assert (row["site"], row["visit_date"]) == ("north", "2026-03-14")

    (archive / "m.csv").unlink()
    with pytest.raises(UserError, match="m.csv, which is not there.*--manifest none"):
        night(archive, out, model=None)
    night(archive, out, model=None, manifest="none", pattern="none", rescreen=True)
    assert current(out)["4_left"]["site"] is None


def test_a_nightly_manifest_does_not_strip_earlier_files(
    night, archive, out, tmp_path, real_models
):
    for name, bundle in zip("ab", real_models, strict=True):
        put(archive / name, f"refer {name}")
        (tmp_path / "m.csv").write_text(f"image,patient_id\n{name},{name.upper()}\n")
        night(archive, out, manifest=str(tmp_path / "m.csv"), model=bundle.location, rescreen=True)
    assert decisions(out) == [("A", "refer"), ("B", "refer")]


@pytest.mark.parametrize("what", ["archive", "folder"])
def test_a_move_changes_only_the_paths(screen, archive, out, db, tmp_path, what):
    write_archive(archive / "day", 6)
    (archive / "day/2_right.jpg").write_bytes(encode(variant(9))[:3000])
    (archive / "day/Thumbs.db").write_bytes(b"x")
    screen(archive, out, db=db)
    before = without_paths(out, db)
    # A copy to another disk gives every file a new time.
    for path in archive.glob("day/*"):
        os.utime(path, (nights.NOW + YEAR,) * 2)
    if what == "archive":
        archive = shutil.move(archive, tmp_path / "elsewhere")
    else:
        os.rename(archive / "day", archive / "week")
    moved = screen(archive, out, db=db)
    assert (moved["screened"], moved["moved"], moved["outcome"]) == (0, 5, "clean")
    assert without_paths(out, db) == before
    uris = [row["uri"] for row in sql(out, "SELECT uri FROM current_results", db)]
    assert sorted(uris) == sorted(map(str, archive.glob("*/*")))
    assert screen(archive, out, db=db)["rows_added"] == 0


def test_a_move_on_s3(screen, bucket):
    uris = write_archive(f"{bucket}/a/day", 2)
    screen(f"{bucket}/a", f"{bucket}/out")
    before = without_paths(f"{bucket}/out")
    for uri in uris:
        storage.write(uri.replace("/day/", "/week/"), storage.read(uri))
        storage.wipe(uri)
    assert screen(f"{bucket}/a", f"{bucket}/out")["moved"] == 2
    assert without_paths(f"{bucket}/out") == before


def test_a_move_in_mid_run_asks_for_no_retake(night, archive, out, db, monkeypatch):
    for number in range(6):
        put(archive / f"day/{number // 2}_{('left', 'right')[number % 2]}.jpg", f"{CLEAR} {number}")

    def moving(order, address):
        for count, table in enumerate(nights.stand_in(order)):
            if count == 2:
                os.rename(archive / "day", archive / "week")
            yield table

    with monkeypatch.context() as patch:
        patch.setattr("sslvnet.cluster.pipeline.screen_files", moving)
        assert night(archive, out, db=db)["deferred"] == 3
    assert "ungradable" not in dict(decisions(out, db)).values()
    assert night(archive, out, db=db)["screened"] == 3
    assert decisions(out, db) == [(patient, CLEAR) for patient in "012"]


def test_a_result_outlives_its_file_but_an_unread_file_leaves(night, archive, out, db):
    for name, text in {
        "1_left": "refer",
        "2_left": "cut",
        "3_left": "review",
        "backup": "refer",
    }.items():
        put(archive / name, text)
    night(archive, out, db=db)
    (archive / "1_left").unlink()
    (archive / "2_left").unlink()
    night(archive, out, db=db)
    assert decisions(out, db) == [("1", "refer"), ("3", "review")]


@pytest.mark.parametrize("fields", [None, 1])
def test_last_years_photographs_do_not_clear_this_years(night, archive, out, db, fields):
    for eye in ("left", "right"):
        put(archive / f"1_{eye}_old.jpg", f"{CLEAR} {eye}", age=YEAR)
        put(archive / f"1_{eye}_new.jpg", f"cut {eye}")
    night(archive, out, db=db, fields=fields)
    assert decisions(out, db) == [("1", CLEAR), ("1", "ungradable")]


@pytest.mark.parametrize("pattern", [SITES, None])
def test_one_field_does_not_make_up_for_another(night, archive, out, db, pattern):
    for eye in ("left", "right"):
        put(archive / f"north/1_{eye}_disc.jpg", f"{CLEAR} disc {eye}")
        put(archive / f"north/1_{eye}_macula.jpg", f"cut {eye}")
    night(archive, out, db=db, pattern=pattern)
    assert decisions(out, db) == [("1", "ungradable")]
    for eye in ("left", "right"):
        put(archive / f"north/1_{eye}_macula_again.jpg", f"{CLEAR} macula {eye}")
    night(archive, out, db=db)
    assert decisions(out, db) == [("1", CLEAR if pattern else "ungradable")]


def test_a_retraction_holds_until_the_file_is_filed_anew(night, archive, out, db, capsys):
    put(archive / "1_left.jpg", "refer")
    put(archive / "copy/1_left.jpg", "refer")
    put(archive / "3_left.jpg", "review")
    night(archive, out, db=db)
    command = ["retract", str(out), *(["--db", db] if db else []), str(archive / "1_left.jpg")]
    assert main([*command, "typo.jpg", "--why", "x"]) == 2 and len(current(out, db)) == 2
    assert main([*command, "--why", "'; wrong patient"]) == 0
    assert capsys.readouterr().out.count("Retracted") == 2
    assert list(current(out, db)) == ["3_left.jpg"]
    assert {r["detail"] for r in parquet_rows(out) if r["status"] == "retracted"} == {
        "'; wrong patient"
    }

    (archive / "1_left.jpg").touch()
    os.rename(archive / "copy", archive / "moved")
    assert night(archive, out, db=db, rescreen=True)["screened"] == 0
    assert decisions(out, db) == [("3", "review")]
    assert len(retract(str(out), db, [str(archive / "1_left.jpg")], "in error", undo=True)) == 2
    assert decisions(out, db) == [("1", "refer"), ("3", "review")]

    assert main([*command, "--why", "wrong after all"]) == 0
    os.rename(archive / "1_left.jpg", archive / "2_left.jpg")
    assert night(archive, out, db=db)["screened"] == 0
    assert decisions(out, db) == [("2", "refer"), ("3", "review")]
