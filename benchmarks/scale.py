"""Large archives and tables: commits, a night with nothing new, queries, the report and exports.

The files are empty and their rows made up, since none of these steps reads an image.
"""

import argparse
import hashlib
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import xlsxwriter

from benchmarks.harness import SSLVNET, run_command, seconds, show
from sslvnet.io.listing import list_files
from sslvnet.model.bundle import read_bundle
from sslvnet.model.outputs import LABELS
from sslvnet.report.morning import write_report
from sslvnet.results.exports.files import export
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.run import Run
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.queries import Filters, select
from sslvnet.results.writer import Writer
from sslvnet.screening.row import Row

PART = 25_000


def make_files(archive: Path, count: int) -> None:
    for number in range(count) if not archive.exists() else ():
        folder = archive / f"site{number // 1000 % 20}" / f"day{number // 20_000}"
        if number % 1000 == 0:
            folder.mkdir(parents=True)
        open(f"{folder}/{number // 2}_{('left', 'right')[number % 2]}.jpg", "w").close()


def parts(archive: Path, run: Run) -> Iterator[list[Row]]:
    rng, rows = np.random.default_rng(0), []
    numbers = {
        f"{kind}_{label}": rng.random() for kind in ("prob", "uncertainty") for label in LABELS
    }
    shared = numbers | {
        "run_id": run.run_id,
        "model_id": run.model_id,
        "screened_at": datetime.now(UTC),
    }
    shared |= {"status": "screened", "naming": "0" * 12, "quality": 0.8, "uncertainty": 0.4}
    for entry in (entry for page in list_files(str(archive)) for entry in page):
        patient, eye = entry.uri.rpartition("/")[2].removesuffix(".jpg").split("_")
        digest, risk = hashlib.sha256(entry.uri.encode()).hexdigest(), rng.random()
        row = {
            "uri": entry.uri,
            "source_version": entry.version,
            "content_hash": digest,
            "written_at": datetime.fromtimestamp(entry.modified, UTC),
            "patient_id": patient,
            "eye": eye,
        }
        row |= {"risk": risk, "decision": "no_finding", "labels": ["normal"]}
        if risk > 0.7:
            row |= {
                "decision": "refer",
                "labels": ["amd"],
                "gradcam_amd": f"/out/gradcam/m/00/{digest[:32]}-amd.jpg",
            }
            row["retina"] = f"/out/retinas/00/{digest[:32]}.jpg"
        rows.append(Row(**shared | row))
        if len(rows) == PART:
            yield rows
            rows = []
    yield rows


def bare_export(database: Database, filters: Filters, suffix: str, out: str) -> None:
    """The driver's rows straight into the writing library, with no care for types or formulas."""
    query = select("results", filters).compile(
        database.engine, compile_kwargs={"literal_binds": True}
    )
    with closing(database.engine.raw_connection()) as connection:
        rows = connection.cursor().execute(str(query)).fetchall()
    if suffix == "xlsx":
        options = {"constant_memory": True, "remove_timezone": True}
        with xlsxwriter.Workbook(f"{out}/bare.xlsx", options) as book:
            sheet = book.add_worksheet()
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
        return
    table = pa.table({str(n): column for n, column in enumerate(zip(*rows, strict=True))})
    (pyarrow.csv.write_csv if suffix == "csv" else pq.write_table)(table, f"{out}/bare.{suffix}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--db", help="An empty PostgreSQL database, instead of SQLite.")
    options = parser.parse_args()
    archive, db = (
        options.work.resolve() / f"files{options.files}",
        ["--db", options.db] * bool(options.db),
    )
    make_files(archive, options.files)
    with tempfile.TemporaryDirectory() as out:
        record, spent = Record(out), 0.0
        run = Run(
            archive=str(archive),
            model_id=read_bundle().model_id,
            outcome="clean",
            rows_added=options.files,
            finished_at=datetime.now(UTC),
        )
        with exclusive(record) as hold:
            writer = Writer(record, hold)
            record.write_run(run)
            database = Database(record, options.db)
            database.catch_up()
            for rows in parts(archive, run):
                began = time.perf_counter()
                writer.commit(rows)
                database.catch_up()
                spent += time.perf_counter() - began
        show(
            "report",
            seconds=seconds(lambda: write_report(database)),
            mb=sum(path.stat().st_size for path in Path(out, "report").rglob("*")) / 1e6,
        )
        show("commit to Parquet and SQL", rows_per_second=round(options.files / spent))
        night = run_command([*SSLVNET, "screen", archive, "--out", out, "--json", *db], poll=0.1)
        assert night["unchanged"] == options.files
        show("nothing new", seconds=night["wall"], peak_mb=night["peak_mb"])
        for name, arguments in {
            "worklist": ["worklist"],
            "one patient": ["query", "--patient", "123"],
        }.items():
            command = [*SSLVNET, "results", arguments[0], out, *arguments[1:], *db]
            show(
                name,
                seconds=seconds(
                    lambda c=command: subprocess.run(c, check=True, capture_output=True)
                ),
            )
        for suffix, limit in (("parquet", 100_000), ("csv", 100_000), ("xlsx", 10_000)):
            filters = Filters(limit=min(limit, options.files))
            took = seconds(
                lambda f=filters, s=suffix: export(database, "results", f, f"{out}/export.{s}")
            )
            bare = seconds(lambda f=filters, s=suffix: bare_export(database, f, s, out))
            show(
                f"export {suffix}",
                rows_per_second=round(filters.limit / took),
                bare_libraries=round(filters.limit / bare),
            )
        database.engine.dispose()


if __name__ == "__main__":
    main()
