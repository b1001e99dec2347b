from datetime import date

import pytest

from tests.forms import PHOTOGRAPH
from tests.rows import commit, row


def photograph(patient, eye, decision, number, study=None, **more):
    study = study or f"1.2.{number // 10}"
    uids = {"study_uid": study, "series_uid": f"{study}.1", "sop_uid": f"{study}.1.{number}"}
    stated = {"sop_class_uid": PHOTOGRAPH, "accession": f"A{number // 10}", "issuer": "Zürich/1"}
    stated |= {"visit_date": date(2026, 3, 14), **uids}
    return row(f"{number}.dcm", decision, patient, eye, **stated | more)


@pytest.fixture
def visits(tmp_path, db):
    """A database with one visit for each patient named below."""
    sick = {"labels": ["diabetic_retinopathy", "ninth_label"], "dr_grade": 3, "risk": 0.987654}
    rows = [
        photograph("sick é", "left", "refer", 10, **sick),
        photograph("sick é", "left", "no_finding", 11, dr_grade=0),
        photograph("sick é", "right", "no_finding", 12, dr_grade=0),
        photograph("clear", "left", "no_finding", 20),
        photograph("clear", "right", "no_finding", 21, study="1.2.9"),
        photograph("unread", "left", "failed", 30, reason="truncated"),
        photograph("unread", "left", "no_finding", 31, dr_grade=0),
        photograph("sideless", None, "refer", 40, issuer=None, visit_date=None, accession=None),
        photograph("bad uid", "left", "refer", 50, series_uid="one"),
        photograph("back\\slash", "left", "refer", 60),
        photograph("untrained", "left", "refer", 70, model_id="untrained-1"),
        photograph(None, "left", "refer", 80),
        row("plain.jpg", "refer", "jpeg", "right", site="North"),
    ]
    return commit(tmp_path / "out", db, rows)
