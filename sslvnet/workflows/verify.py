"""Check the record against itself, against SQL, and against the pictures."""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.results.lock import exclusive
from sslvnet.results.pictures import lost_pictures
from sslvnet.results.record import Record, existing_record
from sslvnet.results.sql import tables
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.engine import Unusable
from sslvnet.results.sql.queries import read_view
from sslvnet.workflows.redraw import redraw


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)


def verify(
    out: str, db: str | None = None, repair: bool = False, model: str | None = None
) -> Findings:
    record = existing_record(out)
    with exclusive(record, writing=repair), tempfile.TemporaryDirectory() as scratch:
        record.require_no_erasure()
        found = Findings(list(_check_record(record)))
        if found.problems:
            return found
        truth, database = Database(record, f"{scratch}/truth.db"), Database(record, db)
        truth.catch_up()
        differing = _check_sql(database, truth)
        if differing and repair:
            database.rebuild()
            found.repaired.append(f"sql: rebuilt {database}")
            differing = _check_sql(database, truth)
        found.problems += differing
        lost = lost_pictures(truth)
        if lost and repair:
            redraw(record, [row for row, _ in lost], model)
            before, lost = _count(lost), lost_pictures(truth)
            found.repaired += [f"pictures: drew {before - _count(lost)} again"] * (
                before > _count(lost)
            )
        if lost:
            remedy = (
                "Their files have changed or gone, or they need --model with the bundle that drew them"
                if repair
                else "--repair draws them again"
            )
            found.problems.append(
                f"pictures: {_count(lost)} are missing or damaged, such as {lost[0][1][0]}. {remedy}."
            )
        for each in (truth, database):
            each.engine.dispose()
    return found


def _count(lost: list[tuple[object, list[str]]]) -> int:
    return len({path for _, paths in lost for path in paths})


def _check_record(record: Record) -> Iterator[str]:
    """What only a backup can mend."""
    rows_of_runs = 0
    for parts in (record.results, record.verdicts, record.erasures):
        present = set(parts.numbers())
        for number in range(1, parts.last() + 1):
            try:
                if number not in present:
                    raise UserError(f"{parts.path(number)} is missing. Restore it from a backup.")
                rows_of_runs -= len(parts.read(number)) * (parts is record.results)
            except UserError as error:
                yield f"record: {error}"
    for run_id in record.run_ids():
        try:
            rows_of_runs += record.read_run(run_id).rows_added
        except UserError as error:
            yield f"record: {error}"
    if rows_of_runs > 0 and not record.erasures.last():
        yield (
            f"record: the runs added {rows_of_runs} more rows than {record.results.folder} holds. "
            "Restore its last parts from a backup."
        )


def _check_sql(database: Database, truth: Database) -> list[str]:
    try:
        database.catch_up()
    except Unusable:
        raise
    except UserError as error:
        return [f"sql: {error}"]
    problems = []
    for table in (tables.results, tables.visits, tables.retakes, tables.verdicts):
        with closing(_rows(database, table)) as ours, closing(_rows(truth, table)) as theirs:
            if any(one != other for one, other in zip_longest(ours, theirs)):
                problems.append(f"sql: {table.name} differs from the record. --repair rebuilds it.")
    return problems


def _rows(database: Database, table: sa.Table) -> Generator[list[object], None, None]:
    """Without what an erasure leaves behind and a fresh load does not: row numbers, and past visits."""
    order = table.primary_key or [column.nulls_first() for column in table.c["visit_id", "eye"]]
    columns: dict[str, Any] = {c.name: c for c in table.c if c.name not in ("id", "result_id")}
    if table is tables.results:
        columns |= {n: sa.case((table.c.superseded == 0, table.c[n])) for n in ("visit_id", "copy")}
    if table is tables.verdicts:
        del columns["visit_id"]
    times = [n for n, column in enumerate(columns.values()) if isinstance(column.type, sa.DateTime)]
    with read_view(database, sa.select(*columns.values()).order_by(*order)) as (_, pages):
        for row in map(list, chain.from_iterable(pages)):
            for n in times:
                row[n] = row[n] and row[n].replace(tzinfo=None)
            yield row
