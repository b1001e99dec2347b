"""Volume, and the rates of referral, retake and clearing, by site, camera, month or model."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from sslvnet.results.sql.database import Database
from sslvnet.results.sql.queries import Filters, select
from sslvnet.results.sql.tables import retakes, visits
from sslvnet.screening.identity import folded
from sslvnet.screening.statuses import DECISIONS

_GROUPS = {
    "site": visits.c.site,
    "camera": visits.c.camera,
    "month": sa.func.substr(
        sa.func.coalesce(*(sa.cast(day, sa.Text) for day in visits.c["visit_date", "screened_at"])),
        1,
        7,
    ),
    "model": visits.c.model_id,
}
_COUNTS = ("visits", "photographs", *DECISIONS, "retakes", "graded")
_RATES = {"referral_rate": "refer", "retake_rate": "retakes", "clearing_rate": "no_finding"}


def summarise(database: Database, by: str, filters: Filters) -> list[dict[str, Any]]:
    """Every count but `photographs` is of visits. One without a date goes by its screening."""
    chosen = select("worklist", replace(filters, limit=None)).order_by(None)
    retake = sa.case((visits.c.visit_id.in_(sa.select(retakes.c.visit_id)), 1), else_=0)
    each = chosen.with_only_columns(
        _GROUPS[by].label("name"), retake.label("retake"), *visits.c["decision", "images", "graded"]
    ).subquery()
    sums = (sa.func.sum(column) for column in each.c["images", "retake", "graded"])
    keys = each.c["name", "decision"]
    with database.connect() as connection:
        rows = connection.execute(sa.select(*keys, sa.func.count(), *sums).group_by(*keys)).all()
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    spellings: dict[str, Counter[str | None]] = defaultdict(Counter)
    for name, decision, count, *more in sorted(rows, key=lambda row: row[0] or ""):
        named = zip(("photographs", "retakes", "graded"), map(int, more), strict=True)
        groups[folded(name)].update({"visits": count, decision: count, **dict(named)})
        spellings[folded(name)][name] += count
    return [
        {by: spellings[key].most_common(1)[0][0]}
        | {name: counts[name] for name in _COUNTS}
        | {rate: counts[name] / counts["visits"] for rate, name in _RATES.items()}
        for key, counts in sorted(groups.items())
    ][: filters.limit]
