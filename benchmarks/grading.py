"""Verdicts and erasure among many results: the ungraded list, an import, and one patient erased.

Rows and verdicts are made up. Each time is a whole command's, with its start and the new report.
"""

import argparse
import csv
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.harness import SSLVNET, seconds, show
from benchmarks.scale import make_files, parts
from sslvnet.report.morning import write_report
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.run import Run
from sslvnet.results.sql.database import Database
from sslvnet.results.verdicts.files import write_table
from sslvnet.results.writer import Writer


def fill(out: str, archive: Path, db: str | None) -> None:
    run = Run(archive=str(archive), model_id="m", outcome="clean", finished_at=datetime.now(UTC))
    database = Database(record := Record(out), db)
    with exclusive(record) as hold:
        writer = Writer(record, hold)
        for rows in parts(archive, run):
            writer.commit(rows)
            run.rows_added += len(rows)
        record.write_run(run)
    database.catch_up()
    write_report(database)
    database.engine.dispose()


def graded(path: Path, lines: list[dict[str, str]], columns: list[str]) -> Path:
    """Graders who agree with the model."""
    rows = (
        line | {"verdict": line["decision"], "findings": line["model_findings"], "grader": "A"}
        for line in lines
    )
    write_table(str(path), columns, ([row[name] for name in columns] for row in rows))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--files", type=int, default=100_000, help="A tenth as many are graded.")
    parser.add_argument("--db", help="An empty PostgreSQL database, instead of SQLite.")
    options = parser.parse_args()
    archive = options.work.resolve() / f"files{options.files}"
    make_files(archive, options.files)

    def timed(name: str, *arguments: Any) -> None:
        command = [*SSLVNET, *map(str, arguments), *["--db", options.db] * bool(options.db)]
        took = seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
        show(name, seconds=took)

    with tempfile.TemporaryDirectory() as scratch:
        out, sheet = f"{scratch}/out", Path(scratch, "sheet.csv")
        fill(out, archive, options.db)
        timed("sheet", "verdicts", "sheet", out, "--to", sheet)
        with sheet.open(newline="", encoding="utf-8-sig") as file:
            lines = list(csv.DictReader(file))
        # The most urgent are graded, so the ungraded list starts far down, and so is the sample.
        lines.sort(key=lambda line: line["decision"] != "no_finding")
        start, every = 0, list(lines[0])
        for name, share, columns, *flags in (
            ("first.csv", 10, every),
            ("sheet.csv", 100, every, "--no-report"),
            ("sheet.xlsx", 100, every, "--no-report"),
            ("sheet.csv", 100, every),
            ("sheet.xlsx", 100, every),
            ("own.csv", 100, ["patient_id", "verdict", "findings", "grader"]),
        ):
            count = options.files // share
            table = graded(Path(scratch, name), lines[start : start + count], columns)
            title = " ".join([f"import {count:,} rows of {name}", *flags])
            timed(title, "verdicts", "import", out, table, *flags)
            start += count
        timed("ungraded list", "results", "worklist", out, "--ungraded")
        timed("agreement", "verdicts", "agreement", out)
        timed("labels", "verdicts", "labels", out, "--to", f"{scratch}/labels.csv")
        timed("summary", "results", "summary", out, "--by", "month")
        timed("as of", "results", "worklist", out, "--as-of", datetime.now(UTC).isoformat())
        timed("story", "story", out, "--patient", lines[0]["patient_id"])
        timed("erase", "erase", out, "--patient", lines[0]["patient_id"], "--yes")


if __name__ == "__main__":
    main()
