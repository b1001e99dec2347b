"""A visit's decision and its rank."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from sslvnet.results.visits.grouping import OTHER_PATIENT, TIERS, Image
from sslvnet.results.visits.rules import Rules

EYES = ("left", "right")


@dataclass(slots=True)
class Visit:
    """A row of the worklist. New columns go at the end, with a SQL migration."""

    visit_id: str
    site: str | None
    patient_id: str | None
    visit_date: date | None
    decision: str
    reason: str | None
    risk: float | None
    priority: float
    findings: list[str]
    left_eye: str | None
    right_eye: str | None
    images: int
    worst_image: str
    overlay: str | None
    result_id: int
    run_id: str
    screened_at: datetime
    urgency: str | None
    dr_grade: int | None
    issuer: str | None
    patient: str | None
    camera: str | None
    model_id: str | None
    graded: int | None
    """1 when verdicts cover every photograph."""


class _Shot(NamedTuple):
    """Sorts with the gravest last."""

    tier: int
    threat: int
    risk: float
    uri: str
    decision: str
    reason: str | None
    image: Image


def decide(images: Sequence[Image], rules: Rules) -> Visit:
    """For the images that count in one visit."""
    standing = [image for image in images if not is_made_up_for(image, images, rules)]
    shots = sorted(_shot(image, rules) for image in standing)
    _, threat, _, _, decision, reason, worst = shots[-1]
    gaps = gaps_in(images, rules)
    doubt = "same_eye" if "same_eye" in gaps.values() else None
    if any(image.copy == OTHER_PATIENT for image in images):
        doubt = "duplicate_image"
    elif decision == "no_finding":
        doubt = doubt or min(gaps.values(), default=None)
    if doubt:
        decision, reason = "refer" if decision == "refer" else "review", doubt
    eyes = {shot.image.eye: shot.decision for shot in shots}
    referred = [shot.image for shot in reversed(shots) if shot.decision == "refer"]
    grades = (i.dr_grade for i in images if i.dr_grade is not None and i.decision != "ungradable")
    latest = max(images, key=lambda image: image.run_id)
    return Visit(
        visit_id=worst.visit_id or "",
        site=worst.site,
        patient_id=worst.patient_id,
        visit_date=next((image.visit_date for image in images if image.visit_date), None),
        decision=decision,
        reason=reason,
        risk=worst.risk,
        priority=TIERS[decision] + 2 * threat + (1.0 if worst.risk is None else worst.risk),
        findings=list(dict.fromkeys(label for i in referred for label in _labels(i.labels))),
        left_eye=eyes.get("left"),
        right_eye=eyes.get("right"),
        images=len(images),
        worst_image=worst.uri,
        overlay=worst.overlay if decision == "refer" else None,
        result_id=worst.id,
        run_id=latest.run_id,
        screened_at=latest.screened_at,
        urgency="urgent" if rules.is_urgent(threat) else "routine",
        dr_grade=max(grades, default=None),
        issuer=worst.issuer,
        patient=worst.patient,
        camera=worst.camera,
        model_id=worst.model_id,
        graded=0,
    )


@lru_cache(1024)
def _labels(text: str | None) -> tuple[str, ...]:
    return tuple(json.loads(text or "[]"))


_threat = lru_cache(1024)(Rules.threat)


def _shot(image: Image, rules: Rules) -> _Shot:
    decision, reason, threat = image.decision or "ungradable", image.reason, 0
    if decision == "refer":
        threat = _threat(rules, _labels(image.labels), image.dr_grade)
    # One photograph cannot show two patients, so a person must sort it out.
    elif image.copy == OTHER_PATIENT:
        decision, reason = "review", "duplicate_image"
    return _Shot(TIERS[decision], threat, image.risk or 0.0, image.uri, decision, reason, image)


def _is_bad(image: Image) -> bool:
    return image.decision in (None, "ungradable") or image.reason == "low_quality"


def is_made_up_for(image: Image, images: Sequence[Image], rules: Rules) -> bool:
    """A good photograph stands in for a bad one that is known to be of the same field and day."""
    if not _is_bad(image) or image.eye is None or image.copy:
        return False
    return any(
        (other.eye, other.visit_date) == (image.eye, image.visit_date)
        and not _is_bad(other)
        and (other.field == image.field if image.field and other.field else rules.fields == 1)
        for other in images
    )


def gaps_in(images: Sequence[Image], rules: Rules) -> dict[str, str]:
    """Each eye that the visit has not shown whole, with the reason."""
    if images[0].patient_id is None:
        return {}
    fields: dict[str, set[str]] = {"left": set(), "right": set()}
    seen: dict[str, set[str]] = {"left": set(), "right": set()}
    for image in images:
        if image.eye:
            fields[image.eye].add(image.field or image.uri)
            if image.eye_seen:
                seen[image.eye].add(image.eye_seen)
    gaps = {
        eye: "field_missing" if shown else "eye_missing"
        for eye, shown in fields.items()
        if len(shown) < (rules.fields or 1)
    }
    # Some clinics turn every picture over, so only two of one side are suspect.
    if len(seen["left"]) == 1 and seen["left"] == seen["right"]:
        gaps["right" if "left" in seen["left"] else "left"] = "same_eye"
    return gaps
