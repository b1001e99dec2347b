"""The eyes that need a new photograph, whatever their visit's decision."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from sslvnet.imaging.rules import MISLEADING
from sslvnet.results.visits.decision import Visit, gaps_in, is_made_up_for
from sslvnet.results.visits.grouping import Image
from sslvnet.results.visits.rules import Rules


@dataclass(slots=True)
class Retake:
    visit_id: str
    site: str | None
    patient_id: str | None
    visit_date: date | None
    eye: str | None
    field: str | None
    reason: str
    uri: str | None


def retakes_of(
    groups: Sequence[Sequence[Image]],
    visits: Sequence[Visit],
    rules: Rules,
    rejected: Collection[tuple[str, str]] = (),
) -> list[Retake]:
    """`rejected` holds each patient and photograph that a grader could not read.

    A retake ends when a later visit has a readable photograph of that eye.
    """
    needs = [
        (group, retake)
        for group, visit in zip(groups, visits, strict=True)
        if rejected or visit.decision != "no_finding"
        for retake in _needs(group, visit, rules, rejected)
    ]
    patients = {group[0].patient for group, _ in needs}
    read: dict[tuple[str, str | None], list[tuple[date, datetime]]] = defaultdict(list)
    for group in (group for group in groups if group[0].patient in patients):
        for image in group:
            if image.eye and _is_readable(image, rejected):
                read[image.patient, image.eye].append(_when(group))
    return [
        retake
        for group, retake in needs
        if not any(when > _when(group) for when in read[group[0].patient, retake.eye])
    ]


def _needs(
    images: Sequence[Image], visit: Visit, rules: Rules, rejected: Collection[tuple[str, str]]
) -> Iterator[Retake]:
    """A file that is unreadable or badly exported is the operator's to mend, so is no retake."""
    who = visit.visit_id, visit.site, visit.patient_id, visit.visit_date
    needs: dict[str | None, Retake] = {}
    # A photograph of an unknown eye may be the missing one.
    if all(image.eye for image in images):
        needs = {
            eye: Retake(*who, eye, None, why, None) for eye, why in gaps_in(images, rules).items()
        }
    for image in sorted(images, key=lambda image: image.uri):
        stray = image.patient_id is None and image.reason == "not_fundus"
        if image.decision == "ungradable":
            bad = not (stray or image.reason in MISLEADING or is_made_up_for(image, images, rules))
            reason = image.reason or ""
        else:
            later = (o for o in images if o.eye == image.eye and o.written_at > image.written_at)
            bad = (image.patient, image.photograph) in rejected and image.status == "screened"
            bad, reason = bad and not any(_is_readable(o, rejected) for o in later), "grader"
        if bad:
            needs[image.eye] = Retake(*who, image.eye, image.field, reason, image.uri)
    yield from needs.values()


def _is_readable(image: Image, rejected: Collection[tuple[str, str]]) -> bool:
    gradable = image.decision not in (None, "ungradable")
    return gradable and (image.patient, image.photograph) not in rejected


def _when(images: Sequence[Image]) -> tuple[date, datetime]:
    written = min(image.written_at for image in images)
    return next((i.visit_date for i in images if i.visit_date), written.date()), written
