"""The morning page's visits, each with its photographs, verdicts and the visit before it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from sslvnet.report.links import Links
from sslvnet.results.sql.bulk import among
from sslvnet.results.sql.tables import results, verdicts, visits
from sslvnet.results.visits.grouping import SAME_PATIENT
from sslvnet.screening.row import COLUMN_LABELS, by_label
from sslvnet.screening.statuses import DECISIONS

_COUNTING = (
    results.c.superseded == 0,
    results.c.status != "skipped",
    results.c.copy.is_distinct_from(SAME_PATIENT),
)
_OF_PHOTOGRAPH = (
    *("visit_id", "uri", "eye", "field", "decision", "reason", "labels", "dr_grade", "retina"),
    "more_labels",
    *(f"{kind}_{label}" for kind in ("prob", "gradcam") for label in COLUMN_LABELS),
)
_OF_VISIT = (
    *("visit_id", "patient_id", "site", "visit_date", "decision", "urgency", "reason"),
    *("findings", "dr_grade", "patient"),
)


class Photograph(NamedTuple):
    file: str
    eye: str | None
    field: str | None
    decision: str | None
    """None for a file that was not read."""
    reason: str | None
    labels: list[str]
    grade: int | None
    percents: list[int | None]
    """In the order of `Worklist.labels`."""
    picture: str | None
    maps: dict[str, str]
    original: str | None


class Card(NamedTuple):
    id: str
    patient: str | None
    site: str | None
    date: str | None
    decision: str
    urgent: bool
    reason: str | None
    findings: list[str]
    grade: int | None
    tonight: bool
    previous: str | None
    verdicts: list[list[Any]]
    photographs: list[Photograph]


@dataclass
class Worklist:
    counts: dict[str, int]
    """Of all open visits and tonight's cleared ones, by decision, and how many are `urgent`."""
    labels: list[str] = field(default_factory=lambda: list(COLUMN_LABELS))
    listed: list[Card] = field(default_factory=list)
    """The most urgent first."""
    earlier: list[Card] = field(default_factory=list)
    """Previous visits that are not listed themselves."""


def read_worklist(
    connection: sa.Connection,
    links: Links,
    archive: str,
    since: datetime,
    chosen: Sequence[Any],
    most: int,
) -> Worklist:
    """`chosen` narrows the visits, and only the first `most` are listed."""
    tonight = visits.c.screened_at >= since
    wanted = (visits.c.graded == 0, sa.or_(visits.c.decision != "no_finding", tonight), *chosen)
    columns = sa.select(*visits.c[_OF_VISIT], tonight)
    ranked = columns.where(*wanted).order_by(visits.c.priority.desc(), visits.c.result_id.desc())
    listed = connection.execute(ranked.limit(most)).all()
    worklist = Worklist(_count(connection, wanted))

    previous = _previous(connection, {visit.patient for visit in listed if visit.patient_id})
    ids = {visit.visit_id for visit in listed}
    others = {previous[each] for each in ids if each in previous} - ids
    earlier = connection.execute(columns.where(among(connection, visits.c.visit_id, others))).all()
    photographs = _photographs(connection, ids | others, links, archive, worklist.labels)
    given = _verdicts(connection, ids | others)

    def card(visit: Any) -> Card:
        key, patient, site, day, decision, urgency, reason, findings, grade, _, new = visit
        return Card(
            *(key, patient, site, day and day.isoformat(), decision, urgency == "urgent", reason),
            *(_names(findings), grade, bool(new), previous.get(key), given[key], photographs[key]),
        )

    worklist.listed, worklist.earlier = list(map(card, listed)), list(map(card, earlier))
    return worklist


def _count(connection: sa.Connection, wanted: Sequence[Any]) -> dict[str, int]:
    kinds = {name: visits.c.decision == name for name in DECISIONS}
    kinds["urgent"] = visits.c.urgency == "urgent"
    query = sa.select(*(sa.func.count().filter(kind) for kind in kinds.values())).where(*wanted)
    return dict(zip(kinds, connection.execute(query).one(), strict=True))


def _previous(connection: sa.Connection, patients: set[str]) -> dict[str, str]:
    """For each visit of these patients, the one before it. An undated one goes by its files."""
    own = results.c["patient", "visit_id"]
    query = (
        sa.select(*own, sa.func.min(results.c.visit_date), sa.func.min(results.c.written_at))
        .where(*_COUNTING, among(connection, results.c.patient, patients))
        .group_by(*own)
    )
    rows: Sequence[Any] = connection.execute(query).all()
    ordered = sorted(
        (patient, day or written.date(), written, key) for patient, key, day, written in rows
    )
    pairs = zip(ordered, ordered[1:], strict=False)
    return {later[-1]: before[-1] for before, later in pairs if before[0] == later[0]}


def _photographs(
    connection: sa.Connection, ids: set[str], links: Links, archive: str, labels: list[str]
) -> dict[str, list[Photograph]]:
    """By visit. Adds to `labels` any that it meets."""
    query = sa.select(*results.c[_OF_PHOTOGRAPH])
    query = query.where(*_COUNTING, among(connection, results.c.visit_id, ids))
    by_visit, inside, width = defaultdict(list), archive + "/", len(COLUMN_LABELS)
    for row in connection.execute(query).all():
        key, uri, eye, view, decision, reason, found, grade, picture, more, *figures = row
        chances, maps = figures[:width], dict(zip(COLUMN_LABELS, figures[width:], strict=True))
        if more:
            named = by_label(row, "prob")
            labels += [label for label in named if label not in labels]
            chances, maps = [named.get(label) for label in labels], by_label(row, "gradcam")
        # Figures of an unreadable photograph would only mislead.
        chances = [] if decision in (None, "ungradable") else chances
        by_visit[key].append(
            Photograph(
                *(uri.removeprefix(inside), eye, view, decision, reason, _names(found), grade),
                [None if chance is None else round(100 * chance) for chance in chances],
                picture and links.picture(picture),
                {label: links.picture(overlay) for label, overlay in maps.items() if overlay},
                links.original(uri),
            )
        )
    return by_visit


def _verdicts(connection: sa.Connection, ids: set[str]) -> dict[str, list[list[Any]]]:
    query = sa.select(*verdicts.c["visit_id", "eye", "verdict", "findings", "grader"])
    query = query.where(among(connection, verdicts.c.visit_id, ids)).order_by(verdicts.c.graded_at)
    by_visit = defaultdict(list)
    for key, eye, verdict, findings, grader in connection.execute(query):
        by_visit[key].append([eye, verdict, _names(findings), grader])
    return by_visit


@lru_cache(1024)
def _names(text: str | None) -> list[str]:
    return list(json.loads(text or "[]"))
