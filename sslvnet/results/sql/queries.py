"""Read results: filtered views, and users' own read-only SQL."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.results.sql import tables
from sslvnet.results.sql.database import Database

Pages = Iterator[Sequence[Sequence[Any]]]
PAGE_ROWS = 20_000
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}


@dataclass(frozen=True, kw_only=True)
class Filters:
    run: str | None = None
    """A run's id, or `last` for the last run that added rows."""
    since: date | None = None
    until: date | None = None
    """Days of screening, in UTC, both included."""
    decision: Sequence[str] | None = None
    label: str | None = None
    patient: str | None = None
    site: str | None = None
    ungraded: bool | None = None
    limit: int | None = None


def select(view: str, filters: Filters) -> Any:
    """`view` is results, history, worklist, retakes or runs."""
    results, visits, retakes, runs = tables.results, tables.visits, tables.retakes, tables.runs
    by_visit = sa.select(retakes).join(visits, visits.c.visit_id == retakes.c.visit_id)
    current = tables.VIEWS["current_results"]
    table, query = {
        "results": (results, current.order_by(results.c.id)),
        "history": (results, sa.select(*current.selected_columns).order_by(results.c.id)),
        "worklist": (visits, tables.VIEWS["worklist"]),
        "retakes": (
            visits,
            by_visit.order_by(visits.c.priority.desc(), *retakes.c["visit_id", "eye"]),
        ),
        "runs": (runs, sa.select(runs).order_by(runs.c.run_id.desc())),
    }[view]
    if view == "runs" and (filters.decision or filters.label or filters.patient or filters.site):
        raise UserError("Runs cannot be filtered by decision, label, patient or site.")
    if filters.ungraded and table is not visits:
        raise UserError("Only the worklist can be filtered by --ungraded.")
    moment = table.c.started_at if view == "runs" else table.c.screened_at
    if filters.run:
        last = (
            sa.select(sa.func.max(runs.c.run_id))
            .where(runs.c.rows_added > 0)
            .correlate(None)
            .scalar_subquery()
        )
        query = query.where(table.c.run_id == (last if filters.run == "last" else filters.run))
    if filters.since:
        query = query.where(moment >= datetime.combine(filters.since, time(), UTC))
    if filters.until:
        query = query.where(
            moment < datetime.combine(filters.until + timedelta(days=1), time(), UTC)
        )
    if filters.decision:
        query = query.where(table.c.decision.in_(filters.decision))
    if filters.label:
        found = table.c.findings if table is visits else table.c.labels
        query = query.where(found.contains(f'"{filters.label}"', autoescape=True))
    if filters.patient:
        query = query.where(table.c.patient_id == filters.patient)
    if filters.site:
        query = query.where(is_at(table, filters.site))
    if filters.ungraded:
        query = query.where(visits.c.graded == 0)
    return query.limit(filters.limit)


def is_at(table: sa.Table, site: str) -> Any:
    """In any case. SQL's own `lower` knows only ASCII."""
    spellings = ("|".join(map(re.escape, {c, c.lower(), c.upper()})) for c in site.strip())
    return table.c.site.regexp_match("^" + "".join(f"(?:{each})" for each in spellings) + "$")


@contextmanager
def read_view(database: Database, query: Any) -> Iterator[tuple[list[str], Pages]]:
    with database.connect() as connection:
        result = connection.execution_options(yield_per=PAGE_ROWS).execute(query)
        yield list(result.keys()), result.partitions()


@contextmanager
def read_sql(database: Database, sql: str) -> Iterator[tuple[list[str], Pages]]:
    """One SELECT. The database itself refuses anything that writes."""
    with database.connect() as connection:
        driver: Any = connection.connection.driver_connection
        if connection.dialect.name == "sqlite":
            # SQLite sets a table function up on first use, which the authoriser would refuse.
            driver.execute("SELECT * FROM json_each('[]')")
            driver.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
            )
            cursor = driver.cursor()
        else:
            driver.execute("SET TRANSACTION READ ONLY")
            # A server-side cursor takes exactly one query, so none can end the transaction.
            cursor = driver.cursor("query")
        try:
            cursor.execute(sql)
            yield (
                [column[0] for column in cursor.description or ()],
                iter(lambda: cursor.fetchmany(PAGE_ROWS), []),
            )
        except database.engine.dialect.loaded_dbapi.Error as error:
            raise UserError(f"The query must be one valid, read-only SELECT: {error}") from None
        finally:
            cursor.close()
            if connection.dialect.name == "sqlite":
                driver.set_authorizer(None)
