"""Made-up visits, and graders who fill in sheets."""

import csv

from sslvnet.workflows.verdicts import import_verdicts, write_sheet
from tests.helpers import sql
from tests.rows import row


def visit(patient, decision="no_finding", right=None, folder="", **more):
    """Both eyes. `decision` is the left's, and the right is clear unless given."""
    folder = folder or more.get("site") or "x"
    return [
        row(f"{folder}/{patient}_{eye}.jpg", each, patient, eye, **more)
        for eye, each in (("left", decision), ("right", right or "no_finding"))
    ]


def read_csv(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def sheet(out, folder, db=None, **options):
    """A new sheet's rows."""
    path = folder / f"sheet{len(list(folder.glob('sheet*')))}.csv"
    write_sheet(str(out), str(path), db, **options)
    return read_csv(path)


def send(out, folder, rows, db=None, **options):
    return import_verdicts(str(out), write_csv(folder / "filled.csv", rows), db, **options)


def ungraded(out, db=None):
    rows = sql(out, "SELECT patient_id FROM worklist WHERE graded = 0", db)
    return sorted(row["patient_id"] for row in rows)
