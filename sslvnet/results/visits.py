"""Roll images up into visits. These are the worklist's rules, free of SQL."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sslvnet.io import storage

SAME_PATIENT, OTHER_PATIENT = "same_patient", "other_patient"
_TIERS = {"no_finding": 0, "ungradable": 2, "review": 4, "refer": 6}
_BAD_SHOTS = ("low_quality", "duplicate_image")


@dataclass(slots=True)
class Image:
    """What the worklist needs of one current result."""

    id: int
    uri: str
    content_hash: str | None
    status: str
    reason: str | None
    site: str | None
    patient_id: str | None
    visit_date: Any
    eye: str | None
    decision: str | None
    labels: str | None
    risk: float | None
    run_id: str
    screened_at: Any
    overlay: str | None
    visit_id: str | None = None
    copy: str | None = None
    """Set when the same bytes already count under another name."""


def visit_id(image: Image) -> str | None:
    """A site, a patient and a date (or else the folder). With no patient, the image alone."""
    if image.status == "skipped":
        return None
    key: tuple[str | None, ...] = (image.uri,)
    if image.patient_id is not None:
        key = (image.site, image.patient_id, str(image.visit_date or storage.parent_of(image.uri)))
    return hashlib.blake2b(repr(key).encode(), digest_size=12).hexdigest()


def copy_marks(same_bytes: Sequence[Image]) -> list[str | None]:
    """The gravest, then best identified, then oldest name counts. The others are copies of it."""
    first = min(
        same_bytes,
        key=lambda i: (
            -_TIERS[i.decision or ""],
            i.patient_id is None,
            i.visit_date is None,
            i.eye is None,
            i.id,
        ),
    )
    return [
        None
        if image is first
        else SAME_PATIENT
        if image.patient_id in (None, first.patient_id)
        else OTHER_PATIENT
        for image in same_bytes
    ]


def _verdict(image: Image) -> tuple[str, str | None]:
    # One photograph cannot show two patients, so a person must sort it out.
    if image.copy == OTHER_PATIENT:
        return "review", "duplicate_image"
    return image.decision or "ungradable", image.reason


def roll_up(all_images: Sequence[Image]) -> tuple[Any, ...] | None:
    """The row of the `visits` table, or None when nothing in the visit counts."""
    images = [(image, *_verdict(image)) for image in all_images if image.copy != SAME_PATIENT]
    if not images:
        return None
    clear = {image.eye for image, decision, _ in images if decision == "no_finding"}
    both_clear = "left" in clear and "right" in clear
    # A good retake makes up for a bad shot of the same eye.
    standing = [
        (image, decision, reason)
        for image, decision, reason in images
        if not (
            (decision == "ungradable" or reason in _BAD_SHOTS)
            and (both_clear or (image.eye is not None and image.eye in clear))
        )
    ]
    standing.sort(key=lambda s: (_TIERS[s[1]], s[0].risk or 0.0, -s[0].id))
    worst, decision, reason = standing[-1]
    if decision == "no_finding" and worst.patient_id is not None and not both_clear:
        decision, reason = "review", "eye_missing"
    eyes = {image.eye: verdict for image, verdict, _ in standing}
    referred = [image.labels for image, verdict, _ in reversed(standing) if verdict == "refer"]
    found = dict.fromkeys(label for labels in referred for label in json.loads(labels or "[]"))
    latest = max(images, key=lambda s: s[0].id)[0]
    return (
        worst.visit_id,
        worst.site,
        worst.patient_id,
        worst.visit_date,
        decision,
        reason,
        worst.risk,
        _TIERS[decision] + (1.0 if worst.risk is None else worst.risk),
        json.dumps(list(found)) if found else "[]",
        eyes.get("left"),
        eyes.get("right"),
        len(images),
        worst.uri,
        worst.overlay if decision == "refer" else None,
        worst.id,
        latest.run_id,
        latest.screened_at,
    )
