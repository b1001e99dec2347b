"""The random sample of cleared visits, by which misses are counted.

Each visit has a fixed lot between 0 and 1. A sheet takes the cleared visits whose lot is under its
`chance`, so a repeated sheet takes the same ones, and a larger sample only adds to a smaller.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.columns import from_table, to_table
from sslvnet.results.parts import Parts
from sslvnet.results.record import Record
from sslvnet.results.sql.tables import visits
from sslvnet.screening.identity import folded

CLEARED = "no_finding"
_SEED = b"sslvnet sample 1"
_SHARE, _FEWEST = 0.05, 20


@dataclass(slots=True)
class Draw:
    """What one sheet sampled from. It names no patient."""

    drawn_at: datetime
    site: str | None
    since: date | None
    chance: float

    def covers(self, site: str | None, screened_at: datetime) -> bool:
        moment = screened_at.replace(tzinfo=UTC)
        return (
            moment <= self.drawn_at
            and (self.since is None or moment.date() >= self.since)
            and (self.site is None or folded(site) == folded(self.site))
        )


class Draws:
    def __init__(self, record: Record) -> None:
        self._parts = Parts(storage.join(record.out, "sheets"), record.verdicts.drafts)
        tables = self._parts.stream(self._parts.numbers())
        self._draws = [draw for table in tables for draw in from_table(Draw, table)]
        self._draws.sort(key=lambda draw: -draw.chance)
        self._known: dict[tuple[str | None, datetime], float] = {}

    def add(self, draw: Draw) -> None:
        self._parts.append(to_table(Draw, [draw]))

    def chance(self, site: str | None, screened_at: datetime) -> float:
        """That a cleared visit had of being on any sheet."""
        if (site, screened_at) not in self._known:
            covering = (draw.chance for draw in self._draws if draw.covers(site, screened_at))
            self._known[site, screened_at] = next(covering, 0.0)
        return self._known[site, screened_at]

    def took(self, visit: Any) -> bool:
        chance = self.chance(visit.site, visit.screened_at)
        return chance > 0 and lot(visit.visit_id) < chance


def lot(visit_id: str) -> float:
    digest = hashlib.blake2b(visit_id.encode(), digest_size=6, key=_SEED).digest()
    return int.from_bytes(digest) / 2**48


def chance_for(size: str | None, cleared: Sequence[Any]) -> float:
    """`size` is a share, as 5%, or a number of visits that are still ungraded."""
    if size is None:
        return max(_SHARE, _lot_after(_FEWEST, cleared))
    if re.fullmatch(r"\d+", size):
        return _lot_after(int(size), [v for v in cleared if not v.graded]) if int(size) else 0.0
    if not re.fullmatch(r"\d*\.?\d+ ?%", size) or float(size[:-1]) > 100:
        raise UserError(f"--sample is '{size}'. Give a number of visits, as 50, or a share, as 5%.")
    return float(size[:-1]) / 100


def cleared_visits(connection: sa.Connection) -> Sequence[Any]:
    columns = visits.c["visit_id", "site", "screened_at", "graded"]
    return connection.execute(sa.select(*columns).where(visits.c.decision == CLEARED)).all()


def _lot_after(count: int, cleared: Sequence[Any]) -> float:
    return sorted(lot(visit.visit_id) for visit in cleared)[count] if count < len(cleared) else 1.0
