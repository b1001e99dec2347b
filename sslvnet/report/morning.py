"""Build OUT/report/index.html: one static page that holds its data, and draws a part at a time."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.outputs import title
from sslvnet.report import status
from sslvnet.report.chores import read_files, read_retakes, with_bad_exports
from sslvnet.report.links import Links
from sslvnet.report.render import render
from sslvnet.report.trends import DAYS, read_trends
from sslvnet.report.worklist import Card, Photograph, read_worklist
from sslvnet.results.reasons import REASONS
from sslvnet.results.sql.database import Database, followed
from sslvnet.results.sql.queries import is_at
from sslvnet.results.sql.tables import parts, results, runs, visits
from sslvnet.system.collector import no_collection

MOST = 25_000
"""Of visits, of retakes and of files. The page says how many more there are."""
_RUNS = 14
_NIGHT = timedelta(hours=12)


def write_report(database: Database) -> str:
    """Replaces both files of OUT/report, so that neither keeps anything from before."""
    record = database.record
    location = storage.join(record.out, status.PAGE)
    storage.write(location, render_report(database, Links(record)).encode())
    if run := record.last_run():
        status.store_status(record, status.latest_status(record, run))
    return location


@no_collection()
def render_report(
    database: Database, links: Links, site: str | None = None, patient: str | None = None
) -> str:
    record = database.record
    recent = [record.read_run(run_id) for run_id in reversed(record.run_ids()[-_RUNS:])]
    if not recent:
        raise UserError(f"{record.out} holds no screening runs.")
    archive = recent[0].archive

    def chosen(table: sa.Table) -> list[Any]:
        at_site = [is_at(table, site)] if site else []
        return at_site + ([table.c.patient_id == patient] if patient else [])

    with database.connect() as connection:
        _hold_still(connection)
        loaded = _loaded(connection)
        since = _night_start(connection) or recent[0].started_at
        worklist = read_worklist(connection, links, archive, since, chosen(visits), MOST)
        retakes = read_retakes(connection, archive, chosen(visits), MOST)
        files = read_files(connection, archive, chosen(results), MOST)
        files = with_bad_exports(files, worklist.listed)
        trends = read_trends(connection, archive, since)
    data = vars(worklist) | {
        "fields": {"visit": Card._fields, "photograph": Photograph._fields},
        "titles": {label: title(label) for label in worklist.labels},
        "reasons": REASONS,
        "retakes": retakes._asdict(),
        "files": files._asdict(),
        "runs": [status.shown_of(run) for run in recent],
        "status": status.latest_status(record, recent[0]),
        "parts": loaded,
        "links": {"bases": links.bases, "status": links.status(), "signed": links.end is not None},
    }
    return render(
        "report.html",
        edition=status.edition(loaded, links.end),
        data=data,
        narrowed=", ".join(filter(None, (site, patient and f"patient {patient}"))),
        untrained=recent[0].model_id.startswith("untrained-"),
        trends=trends,
        days=DAYS,
        run_counts=status.RUN_COUNTS,
        links=links,
    )


def _hold_still(connection: sa.Connection) -> None:
    """Every query sees one state, although a night may be loading rows."""
    sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql(
        "BEGIN" if sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    )


def _loaded(connection: sa.Connection) -> list[int]:
    """The last part of results, of verdicts and of erasures that SQL reflects."""
    last = connection.scalar(sa.select(sa.func.max(parts.c.number)))
    others = (followed(connection, name) for name in ("verdicts", "erasures"))
    return [int(number or 0) for number in (last, *others)]


def _night_start(connection: sa.Connection) -> datetime | None:
    """The night is the last run that added rows, with any active in the hours before it."""
    changed = sa.or_(runs.c.rows_added > 0, runs.c.outcome == "interrupted")
    last = connection.scalar(sa.select(sa.func.max(runs.c.started_at)).where(changed))
    if last is None:
        return None
    recent = sa.func.coalesce(runs.c.finished_at, runs.c.started_at) >= last - _NIGHT
    return connection.scalar(sa.select(sa.func.min(runs.c.started_at)).where(changed, recent))
