"""Which of a patient's photographs make up a visit, and which names of one photograph count."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sslvnet.io import storage
from sslvnet.screening.identity import patient_key, short_hash

SAME_PATIENT, OTHER_PATIENT = "same_patient", "other_patient"
TIERS = {"no_finding": 0, "ungradable": 2, "review": 4, "refer": 6}
NEAR = timedelta(days=3)
"""How far apart undated photographs of one visit may have been written."""


@dataclass(slots=True)
class Image:
    """What the worklist needs of one current result that is not `skipped`."""

    id: int
    uri: str
    content_hash: str | None
    status: str
    reason: str | None
    site: str | None
    issuer: str | None
    patient_id: str | None
    visit_date: date | None
    eye: str | None
    field: str | None
    eye_seen: str | None
    decision: str | None
    labels: str | None
    """JSON."""
    risk: float | None
    dr_grade: int | None
    camera: str | None
    model_id: str
    run_id: str
    screened_at: datetime
    written_at: datetime
    overlay: str | None
    patient: str = ""
    visit_id: str | None = None
    copy: str | None = None
    """SAME_PATIENT: another name counts instead. OTHER_PATIENT: another patient has the bytes too."""

    @property
    def photograph(self) -> str:
        """What a verdict knows it by."""
        return self.content_hash or self.uri


def patient_of(image: Image) -> str:
    """With no known patient, a photograph stands alone."""
    if image.patient_id is not None:
        return patient_key(image.issuer, image.site, image.patient_id)
    return short_hash(image.content_hash if image.status == "screened" else image.uri)


def group_visits(images: Iterable[Image], elsewhere: Iterable[Image] = ()) -> list[list[Image]]:
    """The images that count in each visit. Sets every image's `visit_id` and `copy`.

    `images` holds all that its patients have, and `elsewhere` others' copies of the same bytes.
    """
    by_patient: dict[str, list[Image]] = defaultdict(list)
    names: dict[str | None, list[Image]] = defaultdict(list)
    for image in images:
        image.copy = None
        by_patient[image.patient].append(image)
        if image.status == "screened":
            names[image.content_hash].append(image)
    for image in elsewhere:
        if image.patient not in by_patient and image.content_hash in names:
            names[image.content_hash].append(image)
    visits = {key: visit for own in by_patient.values() for key, visit in _visits(own).items()}
    for same_bytes in names.values():
        if len(same_bytes) > 1:
            _mark_copies(same_bytes, visits)
    counted = ([i for i in visit if i.copy != SAME_PATIENT] for visit in visits.values())
    return [visit for visit in counted if visit]


def _visits(own: list[Image]) -> dict[str, list[Image]]:
    """One patient's. No id depends on a path, so that a move changes none."""
    visits: dict[str, list[Image]] = {}
    begun: dict[str, list[tuple[datetime, str]]] = defaultdict(list)
    undated = any(image.visit_date is None for image in own)
    for image in sorted(own, key=_age) if undated else own:
        folder = storage.parent_of(image.uri).casefold() if undated else ""
        if image.patient_id is None:
            key = image.patient
        elif image.visit_date:
            key = short_hash(image.patient, str(image.visit_date))
            begun[folder].append((image.written_at, key))
        # A damaged file may have lost its date, and must not slip out of its visit for that.
        elif near := [(abs(image.written_at - at), key) for at, key in begun[folder]]:
            gap, key = min(near)
            key = key if gap <= NEAR else ""
        else:
            key = ""
        if not key:
            key = short_hash(image.patient, image.written_at.timestamp(), image.content_hash)
            key = short_hash(key, folder) if key in visits else key
            begun[folder].append((image.written_at, key))
        image.visit_id = key
        visits.setdefault(key, []).append(image)
    return visits


def _age(image: Image) -> tuple[bool, datetime, str, str]:
    return image.visit_date is None, image.written_at, image.content_hash or "", image.uri


def _mark_copies(same_bytes: Sequence[Image], visits: dict[str, list[Image]]) -> None:
    def preference(image: Image) -> tuple[object, ...]:
        fullness = len({other.photograph for other in visits.get(image.visit_id or "", ())})
        return -TIERS[image.decision or ""], -fullness, image.eye is None, _age(image)

    counting: dict[str, Image] = {}
    for image in sorted(same_bytes, key=preference):
        image.copy = SAME_PATIENT
        counting.setdefault(image.patient, image)
    named = [image for image in counting.values() if image.patient_id is not None]
    for image in counting.values():
        if image.patient_id is not None:
            image.copy = OTHER_PATIENT if len(named) > 1 else None
        elif all(TIERS[other.decision or ""] < TIERS[image.decision or ""] for other in named):
            image.copy = None
