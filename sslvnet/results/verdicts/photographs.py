"""The little that verdicts need to know of a result."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from sslvnet.results.sql import bulk
from sslvnet.results.sql.tables import results
from sslvnet.results.visits.grouping import SAME_PATIENT


class Photograph(NamedTuple):
    uri: str
    content_hash: str | None
    status: str
    patient: str
    site: str | None
    issuer: str | None
    patient_id: str | None
    visit_date: date | None
    eye: str | None
    decision: str | None
    written_at: datetime
    visit_id: str | None
    copy: str | None
    superseded: int

    @property
    def name(self) -> str:
        """What a verdict knows it by."""
        return self.content_hash or self.uri

    @property
    def counts(self) -> bool:
        """Whether it is part of a visit today."""
        return not self.superseded and self.status != "skipped" and self.copy != SAME_PATIENT


def read_photographs(connection: sa.Connection, *conditions: Any) -> list[Photograph]:
    query = sa.select(*results.c[Photograph._fields]).where(*conditions).order_by(results.c.id)
    return list(map(Photograph._make, connection.execute(query)))


def photographs_of(
    connection: sa.Connection, visit_ids: Iterable[str | None]
) -> dict[str | None, list[Photograph]]:
    visits = defaultdict(list)
    for each in read_photographs(connection, bulk.among(connection, results.c.visit_id, visit_ids)):
        if each.counts:
            visits[each.visit_id].append(each)
    return visits
