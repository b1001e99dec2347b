import csv
import json
import subprocess
import sys

import openpyxl
import pyarrow.parquet as pq
import pytest

from sslvnet.errors import UserError
from sslvnet.results.exports.fhir import export_fhir
from sslvnet.results.exports.files import export
from sslvnet.results.exports.sr import export_sr
from sslvnet.results.sql.queries import Filters
from sslvnet.screening.row import SCHEMA
from tests.rows import commit, row

# Writes past the limit fail as they do on a full disk. The database's own files are left out.
FULL_DISK = """
import resource, sys
from sslvnet.cli.main import main
from sslvnet.results.exports import fhir, files, sr

def then_fill_the_disk(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
    return allowed(*arguments)

allowed = files.allowed
files.allowed = fhir.allowed = sr.allowed = then_fill_the_disk
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    uids = dict.fromkeys(("study_uid", "series_uid", "sop_uid", "sop_class_uid"), "1.2")
    more = {"labels": ["ninth"], "more_labels": json.dumps({"prob_ninth": 0.7}), "dr_grade": 2}
    rows = [row(str(n), "refer", str(n), "left", **uids, **more) for n in range(200)]
    return commit(tmp_path_factory.mktemp("out"), None, rows)


@pytest.mark.parametrize(
    ("name", "room", "flags"),
    [
        ("a.csv", 2000, []),
        ("a.parquet", 2000, []),
        ("a.xlsx", 20_000, []),
        ("a.xlsx", 2000, ["--limit", "1"]),
        ("a.ndjson", 2000, ["--format", "fhir"]),
        ("sr", 2000, ["--format", "dicom-sr"]),
    ],
)
def test_a_full_disk_gives_one_line_and_leaves_no_file(database, tmp_path, name, room, flags):
    command = ["results", "export", database.record.out, "--to", tmp_path / name, *flags]
    done = subprocess.run(
        [sys.executable, "-B", "-c", FULL_DISK, str(room), *command], capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "File too large" in line and str(tmp_path / name) in line
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_every_column_of_a_row_is_exported(database, tmp_path):
    for suffix in ("csv", "xlsx", "parquet"):
        assert export(database, "results", Filters(limit=1), str(tmp_path / f"a.{suffix}")) == 1
    (text,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    sheet = dict(zip(*openpyxl.load_workbook(tmp_path / "a.xlsx").active.values, strict=True))
    (typed,) = pq.read_table(tmp_path / "a.parquet").to_pylist()
    for cells in (text, sheet, typed):
        assert set(cells) >= set(SCHEMA.names) and int(cells["dr_grade"]) == 2
        assert cells["labels"] in ("ninth", ["ninth"]) and "prob_ninth" in cells["more_labels"]


def test_a_wrong_destination_is_named(database, tmp_path):
    (tmp_path / "file").touch()
    for write, place, message in (
        (export_sr, tmp_path / "file", "is a file"),
        (export_fhir, tmp_path, "is a folder"),
        (export_sr, database.record.results.folder, "among the results"),
    ):
        with pytest.raises(UserError, match=message):
            write(database, Filters(), str(place))
