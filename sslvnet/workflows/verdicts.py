"""Send visits out to graders, take their verdicts in, and learn from them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.columns import to_table, values
from sslvnet.results.lock import Hold, exclusive
from sslvnet.results.record import Record, existing_record
from sslvnet.results.run import now
from sslvnet.results.sql.database import Database, open_results
from sslvnet.results.sql.engine import Unreachable
from sslvnet.results.verdicts import sheet
from sslvnet.results.verdicts.entries import read_entries
from sslvnet.results.verdicts.files import destination_of, write_table
from sslvnet.results.verdicts.intake import take_in, unimported
from sslvnet.results.verdicts.labels import label_header, label_rows
from sslvnet.results.verdicts.sample import Draw, Draws, chance_for, cleared_visits
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.results.visits.rules import Rules
from sslvnet.system.collector import no_collection


class BadRows(UserError):
    """`rows` holds a line for each."""

    def __init__(self, table: str, problems: dict[int, str]) -> None:
        self.rows = _by_row(table, problems)
        count = "1 row" if len(problems) == 1 else f"{len(problems):,} rows"
        super().__init__(f"Nothing was imported. Mend {count} of {table}, and import it again.")


@no_collection()
def write_sheet(
    out: str,
    to: str,
    db: str | None = None,
    *,
    site: str | None = None,
    since: date | None = None,
    limit: int | None = None,
    sample: str | None = None,
) -> dict[str, Any]:
    destination = destination_of(to)
    with _grading(out, db) as (database, _):
        _spare_filled_sheet(database, destination)
        draws, draw = Draws(database.record), Draw(now(), site, since, 0.0)
        with database.connect() as connection:
            cleared = [v for v in cleared_visits(connection) if draw.covers(v.site, v.screened_at)]
            draw.chance = chance_for(sample, cleared)
            flagged = sheet.open_visits(connection, draw, limit)
            sampled = sheet.sampled_visits(connection, cleared, draw, draws)
            chosen = {
                v.visit_id: v
                for v in (*sheet.disputed_visits(connection, draw), *flagged, *sampled)
            }
            rows = list(sheet.sheet_rows(connection, list(chosen.values())))
        write_table(destination, sheet.HEADER, rows, sheet.CHOICES)
        if cleared and draw.chance:
            draws.add(draw)
    return {"sheet": destination, "visits": len(rows), "cleared_sample": len(sampled)}


@no_collection()
def import_verdicts(
    out: str,
    table: str,
    db: str | None = None,
    *,
    grader: str | None = None,
    skip_unmatched: bool = False,
    report: bool = True,
) -> dict[str, Any]:
    """All of the table or none of it. A night may be running."""
    table = storage.resolve(table)
    with _grading(out, db) as (database, hold):
        record = database.record
        read = read_entries(table, _diseases(record), grader)
        with database.connect() as connection:
            intake = take_in(connection, read.entries, skip_unmatched)
        if problems := read.problems | intake.problems:
            raise BadRows(table, problems)
        if intake.news:
            hold.check()
            record.verdicts.append(to_table(Verdict, intake.news))
        try:
            database.catch_up()
        except Unreachable as error:
            raise Unreachable(f"The record has the verdicts, but SQL is behind. {error}") from None
        if report:
            _refresh_report(database)
    return {
        "rows": read.rows,
        "blank": read.blank,
        "added": len(intake.news) - intake.changed,
        "changed": intake.changed,
        "unchanged": intake.unchanged,
        "left_out": _by_row(table, intake.left_out),
        "refiled": _by_row(table, intake.refiled),
    }


@no_collection()
def agreement(
    out: str,
    db: str | None = None,
    *,
    since: date | None = None,
    until: date | None = None,
    latest: bool = False,
) -> dict[str, Any]:
    from sslvnet.results.verdicts.agreement import agreement_of
    from sslvnet.results.verdicts.cases import read_cases

    database = _with_verdicts(out, db)
    record, run = database.record, database.record.last_run()
    stamps = () if latest else record.verdicts.stream(record.verdicts.numbers(), ["graded_at"])
    imports = [moment for part in stamps for moment in values(part["graded_at"][:1])]
    with database.connect() as connection:
        cases = read_cases(connection, run.rules if run else Rules.of(), imports)
    first, last = since or date.min, until or date.max
    return agreement_of([c for c in cases if first <= c.screened_at.date() <= last], Draws(record))


@no_collection()
def write_labels(
    out: str, to: str, db: str | None = None, *, only: Sequence[str] = ()
) -> dict[str, Any]:
    destination, database = destination_of(to), _with_verdicts(out, db)
    diseases = _diseases(database.record)
    if unknown := set(only).difference(diseases):
        raise UserError(f"'{min(unknown)}' is no finding. Choose from {', '.join(diseases)}.")
    header = label_header([name for name in diseases if name in only] or diseases, not only)
    with database.connect() as connection:
        rows = list(label_rows(connection, diseases, header))
    write_table(destination, header, rows)
    columns = [(name, [row[place] for row in rows]) for place, name in enumerate(header)][3:]
    return {
        "labels": destination,
        "images": len(rows),
        "patients": len({row[1] for row in rows}),
        "counts": [
            {
                "label": name,
                "with": sum(map(bool, cells)),
                "without": cells.count(0),
                "unknown": cells.count(None),
            }
            for name, cells in columns
        ],
    }


@contextmanager
def _grading(out: str, db: str | None) -> Iterator[tuple[Database, Hold]]:
    """One sheet or import at a time, and none during an erasure."""
    record = existing_record(out)
    with exclusive(record, "verdicts") as hold:
        record.require_no_erasure()
        database = Database(record, db)
        database.catch_up()
        yield database, hold


def _diseases(record: Record) -> list[str]:
    return [label for label in record.labels() if label != "normal"]


def _with_verdicts(out: str, db: str | None) -> Database:
    database = open_results(out, db)
    if not database.record.verdicts.last():
        raise UserError(f"{database.record.out} has no verdicts. `verdicts import` brings them in.")
    return database


def _spare_filled_sheet(database: Database, destination: str) -> None:
    """Yesterday's sheet may hold a morning's work."""
    if not storage.exists(destination):
        return
    try:
        read = read_entries(destination, _diseases(database.record))
    except UserError as error:
        raise UserError(f"{destination} exists, and is no sheet. Choose another name.") from error
    with database.connect() as connection:
        waiting = unimported(connection, read.entries)
    if waiting or read.problems:
        raise UserError(
            f"{destination} holds verdicts that were not imported. "
            "Import it first, or choose another name."
        )


def _refresh_report(database: Database) -> None:
    from sslvnet.report.morning import write_report
    from sslvnet.report.status import PAGE, page_is_behind

    record = database.record
    if storage.exists(storage.join(record.out, PAGE)) and page_is_behind(record):
        write_report(database)


def _by_row(table: str, problems: dict[int, str]) -> list[str]:
    return [f"{table}, row {line}: {problems[line]}" for line in sorted(problems)]
