"""Referral and ungradable rates by site or folder, and whether the night's jumped."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from sslvnet.results.sql.bulk import among
from sslvnet.results.sql.tables import results, runs

WATCHED = ("refer", "ungradable")
DAYS = 30
_FEWEST, _LEAST_RISE, _SIGMAS = 10, 0.1, 3.0

Tally = Counter[str]


@dataclass(frozen=True)
class Rate:
    now: float
    before: float | None
    jumped: bool
    by_day: list[float]


@dataclass(frozen=True)
class Trend:
    source: str
    images: int
    rates: dict[str, Rate]

    @property
    def jumped(self) -> bool:
        return any(rate.jumped for rate in self.rates.values())


def read_trends(connection: sa.Connection, archive: str, since: datetime) -> list[Trend]:
    """The night's sources, flagged ones first. One without a past is held against all the others."""
    tonight: dict[str, Tally] = defaultdict(Counter)
    past: dict[str, dict[date, Tally]] = defaultdict(lambda: defaultdict(Counter))
    everyone: Tally = Counter()
    recent = sa.select(runs.c.run_id, runs.c.started_at, runs.c.started_at >= since).where(
        runs.c.started_at >= since - timedelta(days=DAYS)
    )
    # None stands for tonight.
    day_of = {run[0]: None if run[2] else run[1].date() for run in connection.execute(recent)}
    for source, run_id, images, *watched in connection.execute(
        _tallies(connection, archive, day_of)
    ):
        tally = Counter(
            dict(zip((*WATCHED, "other"), (*watched, images - sum(watched)), strict=True))
        )
        day = day_of[run_id]
        (tonight[source] if day is None else past[source][day]).update(tally)
        everyone.update(tally)
    trends = []
    for source, tally in tonight.items():
        days = [past[source][day] for day in sorted(past[source])]
        before = sum(days, Counter[str]())
        before = before if before.total() >= _FEWEST else everyone - tally
        trends.append(
            Trend(
                source, tally.total(), {name: _rate(name, tally, before, days) for name in WATCHED}
            )
        )
    return sorted(trends, key=lambda trend: (not trend.jumped, -trend.images, trend.source))


def _tallies(connection: sa.Connection, archive: str, run_ids: Iterable[str]) -> Any:
    find = sa.func.instr if connection.dialect.name == "sqlite" else sa.func.strpos
    inside = sa.func.substr(results.c.uri, 1, len(archive) + 1) == archive + "/"
    below = sa.func.substr(results.c.uri, len(archive) + 2)
    folder = sa.case((inside, sa.func.substr(below, 1, find(below, "/"))), else_="other archives")
    keys = sa.func.coalesce(results.c.site, folder).label("source"), results.c.run_id
    counts = (sa.func.count().filter(results.c.decision == name) for name in WATCHED)
    query = sa.select(*keys, sa.func.count(), *counts).where(
        results.c.superseded == 0,
        results.c.status == "screened",
        among(connection, results.c.run_id, run_ids),
    )
    return query.group_by(sa.literal_column("source"), results.c.run_id)


def _rate(name: str, tally: Tally, before: Tally, days: list[Tally]) -> Rate:
    images, earlier = tally.total(), before.total()
    now, by_day = tally[name] / images, [day[name] / day.total() for day in (*days, tally)]
    if earlier < _FEWEST:
        return Rate(now, None, False, by_day)
    usual, pooled = before[name] / earlier, (tally[name] + before[name]) / (images + earlier)
    noise = math.sqrt(pooled * (1 - pooled) * (1 / images + 1 / earlier))
    return Rate(
        now, usual, images >= _FEWEST and now - usual >= max(_LEAST_RISE, _SIGMAS * noise), by_day
    )
