"""An erasure's steps on SQL: delete the rows, then the bytes that deleted rows leave behind."""

import json
import time
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import Outage, UserError
from sslvnet.io.columns import to_table
from sslvnet.results.erasure.plan import Plan
from sslvnet.results.sql import bulk, load
from sslvnet.results.sql.database import Database, follow, followed
from sslvnet.results.sql.tables import results, retakes, runs, verdicts, visits
from sslvnet.results.verdicts.stored import read_verdicts
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.results.visits.rules import Rules

_PERSONAL = (results, visits, retakes, verdicts, runs)
_WAIT_SECONDS = 10.0
_BLANKS: dict[type, Any] = {str: "", int: 0, float: 0.0, datetime: datetime(2000, 1, 1, tzinfo=UTC)}


def require_owner(database: Database) -> None:
    """PostgreSQL only warns when it will not vacuum another's table."""
    if not database.is_sqlite:
        query = (
            "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'results'::regclass"
        )
        with database.connect() as connection:
            if not connection.scalar(sa.text(query)):
                raise UserError(f"Only the owner of the tables in {database} can erase from them.")


def delete_rows(database: Database, plan: Plan) -> None:
    """A copy that is further behind empties and reloads itself instead."""
    database.claim()
    run = database.record.last_run()
    with database.writing() as connection:
        if followed(connection, "erasures") == str(plan.number - 1):
            _delete(connection, plan, run.rules if run else Rules.of())
            for each in map(database.record.read_run, plan.runs):
                texts = {"problems": json.dumps(each.problems), "archive": each.archive}
                connection.execute(sa.update(runs).where(runs.c.run_id == each.run_id), texts)
            follow(connection, "erasures", str(plan.number))
    database.catch_up()


def _delete(connection: sa.Connection, plan: Plan, rules: Rules) -> None:
    ended: list[Any] = []
    for part, uri in plan.rows:
        deleting = sa.delete(results).where(results.c.uri == uri, results.c.part == part)
        ended += connection.execute(
            deleting.returning(*results.c["patient", "visit_id", "content_hash", "superseded"])
        )
    for part, uri in plan.reworded:
        place = results.c.uri == uri, results.c.part == part
        detail = plan.reword(connection.scalar(sa.select(results.c.detail).where(*place)))
        connection.execute(sa.update(results).where(*place), {"detail": detail})
    concerned = bulk.among(connection, verdicts.c.patient, plan.patients)
    given = read_verdicts(connection, concerned | verdicts.c.note.is_not(None))
    changed = {v.verdict_id: new for v in given if (new := plan.verdict_without(v)) != v}
    connection.execute(
        sa.delete(verdicts).where(bulk.among(connection, verdicts.c.verdict_id, changed))
    )
    bulk.insert(connection, verdicts, to_table(Verdict, list(filter(None, changed.values()))))
    load.roll_up(connection, rules, [row for row in ended if not row.superseded])


def compact(database: Database) -> None:
    """Write the tables and their indexes anew. Free space in a page can hold any old row."""
    with database.connect() as connection:
        driver: Any = connection.connection.driver_connection
        if database.is_sqlite:
            # Its journal is deleted at the end, and the file is cut to size.
            driver.execute("VACUUM")
            return
        driver.autocommit = True
        try:
            _await_older_readers(database, driver)
            driver.execute("SET maintenance_work_mem = '256MB'")
            driver.execute(f"VACUUM (FULL, ANALYZE) {', '.join(t.name for t in _PERSONAL)}")
        finally:
            driver.autocommit = False
    with database.writing() as connection:
        for table in _PERSONAL:
            _forget_statistics_if_empty(connection, table)


def _await_older_readers(database: Database, driver: Any) -> None:
    """VACUUM keeps the deleted rows for as long as any transaction might still see them."""
    (now,) = driver.execute("SELECT pg_current_xact_id()::xid::text").fetchone()
    query = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
        "AND usesysid IS NOT NULL AND pid <> pg_backend_pid() "
        "AND greatest(age(backend_xmin), age(backend_xid)) > age(%s::xid)"
    )
    give_up = time.monotonic() + _WAIT_SECONDS
    while driver.execute(query, [now]).fetchone()[0]:
        if time.monotonic() > give_up:
            raise Outage(f"{database} has an open transaction that can still see the patient.")
        time.sleep(0.1)


def _forget_statistics_if_empty(connection: sa.Connection, table: sa.Table) -> None:
    """Statistics hold sample values, and ANALYZE leaves those of an empty table as they were."""
    if connection.scalar(sa.select(sa.exists(table.select()))):
        return
    required = (column for column in table.c if not column.nullable)
    blank = {column.name: _BLANKS[column.type.python_type] for column in required}
    connection.execute(sa.insert(table).values(blank))
    connection.exec_driver_sql(f"ANALYZE {table.name}")
    connection.execute(sa.delete(table))
