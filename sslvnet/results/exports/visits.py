"""What a hospital's report says of a visit, whatever its format."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from sslvnet.model.outputs import title
from sslvnet.results.reasons import REASONS
from sslvnet.results.sql import tables
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.queries import Filters, read_view, select
from sslvnet.results.visits.decision import EYES
from sslvnet.results.visits.grouping import SAME_PATIENT

_WORDS = REASONS | {
    "retinal_screening": "Automated retinal screening, for a grader to review",
    "eye_result": "Automated screening result of one eye",
    "decision": "Triage decision",
    "refer": "Refer: a disease is suspected",
    "review": "A grader should review it",
    "ungradable": "Ungradable",
    "no_finding": "No finding",
    "not_photographed": "No photograph is known to show this eye",
    "reason": "Reason for the decision",
    "finding": "Suspected finding",
    "other": "Another disease or abnormality",
    "risk": "Probability of any disease",
    "dr_grade": "Predicted retinopathy grade",
    "dr_grade_0": "No apparent retinopathy",
    "dr_grade_1": "Mild non-proliferative retinopathy",
    "dr_grade_2": "Moderate non-proliferative retinopathy",
    "dr_grade_3": "Severe non-proliferative retinopathy",
    "dr_grade_4": "Proliferative retinopathy",
}
_WHO = ("visit_id", "site", "issuer", "patient_id", "visit_date", "worst_image")
_VISIT = (
    *_WHO,
    "screened_at",
    "decision",
    "reason",
    "urgency",
    "findings",
    "left_eye",
    "right_eye",
)
_DICOM = ("study_uid", "series_uid", "sop_uid", "sop_class_uid", "accession")
_IMAGE = ("eye", "decision", "reason", "labels", "risk", "dr_grade", "model_id", *_DICOM)
_GRAVEST_FIRST = ("refer", "review", "ungradable", "no_finding")

Statement = tuple[str, str]
"""A question and its answer, each one of the project's own codes."""


class Instance(NamedTuple):
    """A DICOM photograph."""

    study: str
    series: str
    sop: str
    sop_class: str
    accession: str


class Eye(NamedTuple):
    side: str | None
    statements: tuple[Statement, ...]
    """The decision comes first."""
    risk: float | None
    instances: tuple[Instance, ...]


class Report(NamedTuple):
    visit_id: str
    site: str | None
    issuer: str | None
    patient_id: str | None
    visit_date: date | None
    screened_at: datetime
    worst_image: str
    models: str
    statements: tuple[Statement, ...]
    eyes: tuple[Eye, ...]

    @property
    def instances(self) -> list[Instance]:
        return sorted({instance for eye in self.eyes for instance in eye.instances})


class LeftOut(NamedTuple):
    visit_id: str
    site: str | None
    patient_id: str | None
    visit_date: date | None
    worst_image: str
    why: str


@dataclass
class Exported:
    written: int = 0
    left_out: list[LeftOut] = field(default_factory=list)

    def admits(self, report: Report, objection: str | None = None) -> bool:
        """Counts the visit, one way or the other."""
        if "untrained-" in report.models:
            objection = "an untrained model scored it"
        if report.patient_id is None:
            objection = "its patient is not known"
        if objection:
            who = report.visit_id, report.site, report.patient_id, report.visit_date
            self.left_out.append(LeftOut(*who, report.worst_image, objection))
        else:
            self.written += 1
        return not objection


def words(code: str) -> str:
    return _WORDS.get(code) or title(code)


def reports(database: Database, filters: Filters) -> Iterator[Report]:
    """From one query, so that a night that commits meanwhile cannot split a visit."""
    visits, results = select("worklist", filters).subquery(), tables.results
    query = (
        sa.select(*visits.c[_VISIT], *(results.c[name].label(f"image_{name}") for name in _IMAGE))
        .join(results, results.c.visit_id == visits.c.visit_id)
        .where(results.c.superseded == 0, results.c.copy.is_distinct_from(SAME_PATIENT))
        .order_by(visits.c.visit_id)
    )
    with read_view(database, query) as (names, pages):
        rows = (dict(zip(names, row, strict=True)) for page in pages for row in page)
        for _, images in groupby(rows, lambda row: row["visit_id"]):
            yield _report(list(images))


def _report(images: Sequence[dict[str, Any]]) -> Report:
    visit = images[0]
    eyes = [_eye(side, visit[f"{side}_eye"], images) for side in EYES]
    if sideless := {i["image_decision"] or "ungradable" for i in images if not i["image_eye"]}:
        eyes.append(_eye(None, min(sideless, key=_GRAVEST_FIRST.index), images))
    stated = [(name, visit[name]) for name in ("decision", "reason", "urgency")]
    stated += [("finding", label) for label in sorted(json.loads(visit["findings"]))]
    moment = visit["screened_at"]
    return Report(
        **{name: visit[name] for name in _WHO},
        # SQLite gives UTC without saying so.
        screened_at=moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC),
        models=", ".join(sorted({image["image_model_id"] for image in images})),
        statements=tuple(statement for statement in stated if statement[1]),
        eyes=tuple(eyes),
    )


def _eye(side: str | None, decision: str | None, images: Sequence[dict[str, Any]]) -> Eye:
    own = [image for image in images if image["image_eye"] == side]
    graded = [image for image in own if image["image_decision"] not in (None, "ungradable")]
    deciding = (i for i in own if (i["image_decision"] or "ungradable") == decision)
    referred = (json.loads(i["image_labels"]) for i in own if i["image_decision"] == "refer")
    stated = [("decision", decision or "not_photographed")]
    stated += [("reason", code) for code in sorted({i["image_reason"] for i in deciding} - {None})]
    stated += [("finding", label) for label in sorted(set().union(*referred))]
    # One good photograph's figures would reassure about an eye that was not all seen.
    figures = [] if decision == "ungradable" else graded
    if grades := {image["image_dr_grade"] for image in figures} - {None}:
        stated.append(("dr_grade", f"dr_grade_{max(grades)}"))
    risks = {image["image_risk"] for image in figures} - {None}
    uids = (tuple(image[f"image_{name}"] or "" for name in _DICOM) for image in own)
    instances = sorted({Instance(*stated_uids) for stated_uids in uids if any(stated_uids[:4])})
    return Eye(side, tuple(stated), round(max(risks), 4) if risks else None, tuple(instances))
