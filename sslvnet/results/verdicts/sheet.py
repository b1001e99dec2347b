"""The graders' sheet: a row for each visit that awaits a verdict."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from sslvnet.io import storage
from sslvnet.results.sql import bulk
from sslvnet.results.sql.tables import VIEWS, results, verdicts, visits
from sslvnet.results.verdicts.entries import VERDICTS
from sslvnet.results.verdicts.key import write_key
from sslvnet.results.verdicts.photographs import photographs_of
from sslvnet.results.verdicts.sample import CLEARED, Draw, Draws, lot

_ANSWERS = ("verdict", "eye", "findings", "dr_grade", "grader", "note")
HEADER = (
    *("site", "patient_id", "visit_date", "decision", "urgency", "model_findings"),
    *_ANSWERS,
    *("photographs", "sheet_key"),
)
CHOICES = {"verdict": VERDICTS[::-1], "eye": ("left", "right", "both")}
_SHOWN = visits.c[
    *("visit_id", "patient", "site", "patient_id", "visit_date"),
    *("decision", "urgency", "findings", "screened_at"),
]
_VISITS_AT_ONCE = 20_000


def open_visits(connection: sa.Connection, draw: Draw, limit: int | None) -> list[Any]:
    """Those that the model did not clear, most urgent first."""
    query = VIEWS["worklist"].with_only_columns(*_SHOWN)
    with connection.execute(
        query.where(visits.c.decision != CLEARED, visits.c.graded == 0)
    ) as rows:
        return list(islice((v for v in rows if draw.covers(v.site, v.screened_at)), limit))


def disputed_visits(connection: sa.Connection, draw: Draw) -> list[Any]:
    """Cleared and ungraded, although a grader referred one of their photographs, for anybody."""
    lists = connection.scalars(
        sa.select(verdicts.c.photographs).where(verdicts.c.verdict == "refer")
    )
    referred = {name for text in lists for name in json.loads(text)}
    holders = sa.select(results.c.visit_id).where(
        results.c.superseded == 0, bulk.among(connection, results.c.content_hash, referred)
    )
    query = sa.select(*_SHOWN).where(
        visits.c.visit_id.in_(holders), visits.c.decision == CLEARED, visits.c.graded == 0
    )
    found = connection.execute(query.order_by(visits.c.visit_id))
    return [visit for visit in found if draw.covers(visit.site, visit.screened_at)]


def sampled_visits(
    connection: sa.Connection, cleared: Sequence[Any], draw: Draw, earlier: Draws
) -> list[Any]:
    """In the order of their lots, so that the first few are a random sample too."""
    ids = [
        visit.visit_id
        for visit in cleared
        if not visit.graded and (lot(visit.visit_id) < draw.chance or earlier.took(visit))
    ]
    query = sa.select(*_SHOWN).where(bulk.among(connection, visits.c.visit_id, ids))
    return sorted(connection.execute(query), key=lambda visit: lot(visit.visit_id))


def sheet_rows(connection: sa.Connection, chosen: Sequence[Any]) -> Iterator[Sequence[Any]]:
    for start in range(0, len(chosen), _VISITS_AT_ONCE):
        some = chosen[start : start + _VISITS_AT_ONCE]
        photographs = photographs_of(connection, [visit.visit_id for visit in some])
        for visit in some:
            # A night that is running may just have moved them.
            if own := photographs[visit.visit_id]:
                yield (
                    *(visit.site, visit.patient_id, visit.visit_date, visit.decision),
                    *(visit.urgency, ", ".join(json.loads(visit.findings))),
                    *[None] * len(_ANSWERS),
                    ", ".join(sorted(storage.name_of(each.uri) for each in own)),
                    write_key(visit.patient, [each.name for each in own]),
                )
