"""Each visit's decision beside what the graders made of it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from sslvnet.results.sql import bulk, load
from sslvnet.results.sql.tables import results, visits
from sslvnet.results.verdicts.intake import SHEET
from sslvnet.results.verdicts.photographs import photographs_of
from sslvnet.results.verdicts.stored import by_patient, consensus, opinions, read_verdicts
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.results.visits.decision import decide
from sslvnet.results.visits.grouping import SAME_PATIENT, Image
from sslvnet.results.visits.rules import Rules

_FROM_VISIT = (
    *("visit_id", "site", "patient_id", "visit_date", "camera", "model_id"),
    *("decision", "urgency", "priority", "screened_at", "graded"),
)
_SCORES = ("decision", "reason", "labels", "risk", "dr_grade", "eye_seen", "model_id")
_VISITS_AT_ONCE = 20_000


@dataclass(slots=True)
class Case:
    visit_id: str
    site: str | None
    patient_id: str | None
    visit_date: date | None
    camera: str | None
    model_id: str | None
    decision: str
    urgency: str | None
    priority: float
    screened_at: datetime
    graded: int | None
    verdict: str | None = None
    """The graders' consensus, on some of its photographs unless it is `graded`."""
    verdicts: Sequence[Verdict] = ()

    @property
    def from_sheet(self) -> bool:
        return any(verdict.source == SHEET for verdict in self.verdicts)


def read_cases(connection: sa.Connection, rules: Rules, imports: Sequence[datetime]) -> list[Case]:
    """A visit keeps the decision that it had at the first of `imports` after its screening.

    That does not depend on whether it was graded, so it favours neither kind of visit.
    """
    rows = connection.execute(sa.select(*visits.c[_FROM_VISIT]))
    cases = {row.visit_id: Case(*row) for row in rows}
    for images in _rescreened(connection, imports):
        visit = decide(images, rules)
        if case := cases.get(visit.visit_id):
            then: dict[str, Any] = {name: getattr(visit, name) for name in _FROM_VISIT[:-1]}
            cases[visit.visit_id] = replace(case, **then)
    given = read_verdicts(connection)
    theirs = by_patient(given)
    for visit_id, own in photographs_of(connection, {v.visit_id for v in given}).items():
        if own and (case := cases.get(visit_id or "")):
            graders = opinions(theirs[own[0].patient], {each.name for each in own})
            case.verdict = consensus(graders)
            case.verdicts = [verdict for each in graders for verdict in each]
    return list(cases.values())


def _rescreened(connection: sa.Connection, imports: Sequence[datetime]) -> Iterator[list[Image]]:
    """The images of each visit that has several results for one photograph, with the one in force."""
    older, scored = results.alias(), results.c.status == "screened"
    again = sa.select(results.c.visit_id).where(
        results.c.superseded == 0,
        older.c.superseded == 1,
        older.c.status == "screened",
        older.c.content_hash == results.c.content_hash,
        older.c.patient == results.c.patient,
        older.c.screened_at != results.c.screened_at,
    )
    ids = connection.scalars(again.distinct()).all()
    for start in range(0, len(ids), _VISITS_AT_ONCE):
        theirs = bulk.among(connection, results.c.visit_id, ids[start : start + _VISITS_AT_ONCE])
        current = load.read_images(connection, theirs, results.c.superseded == 0)
        same = bulk.among(connection, results.c.content_hash, {i.content_hash for i in current})
        history: dict[tuple[str, str], list[Image]] = defaultdict(list)
        for image in sorted(load.read_images(connection, scored, same), key=lambda i: i.id):
            history[image.patient, image.photograph].append(image)
        grouped = defaultdict(list)
        for image in current:
            if image.status == "screened":
                image = _in_force(image, history[image.patient, image.photograph], imports)
            if image.copy != SAME_PATIENT:
                grouped[image.visit_id].append(image)
        yield from grouped.values()


def _in_force(image: Image, history: list[Image], imports: Sequence[datetime]) -> Image:
    first = history[0]
    place = bisect_left(imports, first.screened_at)
    until = imports[place] if place < len(imports) else datetime.now(UTC)
    then = next((each for each in reversed(history) if each.screened_at <= until), first)
    scores = {name: getattr(then, name) for name in _SCORES}
    # Its chance of being sampled goes back to when it was first screened.
    return replace(image, **scores, screened_at=first.screened_at, run_id=first.run_id)
