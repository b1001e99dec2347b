"""Build OUT/report/index.html. However many results there are, the page stays small."""

import json
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.outputs import DISEASES
from sslvnet.report.links import Links
from sslvnet.report.render import render
from sslvnet.report.trends import DAYS, read_trends
from sslvnet.results.reasons import REASONS
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.tables import results, runs, visits

SHOWN = {"refer": 300, "review": 100, "ungradable": 100, "no_finding": 50}
_FAILURES, _SOURCES = 100, 30
_NIGHT = timedelta(hours=12)


def write_report(database: Database) -> str:
    record = database.record
    links = Links(record.out)
    with database.connect() as connection:
        latest = connection.execute(sa.select(runs).order_by(runs.c.run_id.desc()).limit(1)).first()
        if latest is None:
            raise UserError(f"{record.out} holds no screening runs.")
        since = _night_start(connection) or latest.started_at
        tonight = visits.c.screened_at >= since
        counted = (
            sa.select(visits.c.decision, sa.func.count()).where(tonight).group_by(visits.c.decision)
        )
        unread = (
            results.c.status.in_(("failed", "deferred")),
            results.c.superseded == 0,
            results.c.screened_at >= since,
        )
        page = render(
            "report.html",
            run=latest,
            problems=json.loads(latest.problems),
            night=connection.execute(
                sa.select(runs)
                .where(runs.c.started_at >= since)
                .order_by(runs.c.run_id.desc())
                .limit(20)
            ).all(),
            since=since,
            counts=dict.fromkeys(SHOWN, 0)
            | {row[0]: row[1] for row in connection.execute(counted)},
            visits=[
                card for decision in SHOWN for card in _cards(connection, decision, tonight, links)
            ],
            failures=connection.execute(sa.select(results).where(*unread).limit(_FAILURES)).all(),
            failure_count=connection.scalar(sa.select(sa.func.count()).where(*unread)),
            trends=read_trends(connection, latest.archive, since)[:_SOURCES],
            days=DAYS,
            origin=links.origin(),
            REASONS=REASONS,
        )
    location = storage.join(record.out, "report", "index.html")
    storage.write(location, page.encode())
    return location


def _night_start(connection: sa.Connection) -> datetime | None:
    """The night is the last run that added rows, with any that were active in the hours before it."""
    changed = sa.or_(runs.c.rows_added > 0, runs.c.outcome == "interrupted")
    last = connection.scalar(sa.select(sa.func.max(runs.c.started_at)).where(changed))
    if last is None:
        return None
    recent = sa.func.coalesce(runs.c.finished_at, runs.c.started_at) >= last - _NIGHT
    return connection.scalar(sa.select(sa.func.min(runs.c.started_at)).where(changed, recent))


def _cards(
    connection: sa.Connection, decision: str, tonight: Any, links: Links
) -> list[dict[str, Any]]:
    ranked = sa.select(visits).where(tonight, visits.c.decision == decision)
    ranked = ranked.order_by(visits.c.priority.desc(), visits.c.result_id.desc()).limit(
        SHOWN[decision]
    )
    chosen = connection.execute(ranked).all()
    worst = sa.select(results).where(results.c.id.in_([visit.result_id for visit in chosen]))
    images = {image["id"]: image for image in connection.execute(worst).mappings()}
    cards = []
    for visit in chosen:
        image = images[visit.result_id]
        overlays = {label: links.picture(image[f"gradcam_{label}"]) for label in DISEASES}
        cards.append(
            {
                **visit._mapping,
                "findings": json.loads(visit.findings),
                "image": image,
                "name": storage.name_of(visit.worst_image),
                "retina": links.picture(image["retina"]),
                "overlays": {label: link for label, link in overlays.items() if link},
            }
        )
    return cards
