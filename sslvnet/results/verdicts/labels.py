"""What verdicts say of each photograph, as a table to train and calibrate on."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from sslvnet.results.verdicts.entries import GRADES, RETINOPATHY
from sslvnet.results.verdicts.photographs import Photograph, photographs_of
from sslvnet.results.verdicts.stored import by_patient, opinions, read_verdicts
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.screening.identity import folded

Labels = dict[str, int]
"""Those that are known."""


def label_header(diseases: Sequence[str], every_disease: bool) -> list[str]:
    """An eye is only known to be normal if graders looked for every disease."""
    labels = ["normal"] * every_disease + [*diseases] + ["dr_grade"] * (RETINOPATHY in diseases)
    return ["image", "patient_id", "eye", *labels]


def label_rows(
    connection: sa.Connection, diseases: Sequence[str], header: Sequence[str]
) -> Iterator[list[Any]]:
    given = read_verdicts(connection)
    theirs = by_patient(given)
    visits = photographs_of(connection, {verdict.visit_id for verdict in given})
    for photograph in sorted(each for own in visits.values() for each in own):
        # One that two patients share may show neither's eye.
        if photograph.decision in (None, "ungradable") or photograph.copy:
            continue
        graders = opinions(theirs[photograph.patient], {photograph.name})
        labels = _agreed([_labels(own, photograph.eye, diseases) for own in graders])
        if labels and not labels.keys().isdisjoint(header):
            cells = [labels.get(name) for name in header[3:]]
            yield [photograph.uri, _patient(photograph), photograph.eye, *cells]


def _patient(photograph: Photograph) -> str:
    """Splits go by this, so one ID at two sites must differ."""
    if photograph.patient_id is None:
        return f"unknown-{photograph.patient}"
    return f"{folded(photograph.issuer or photograph.site)}/{photograph.patient_id}".lstrip("/")


def _labels(own: list[Verdict], eye: str | None, diseases: Sequence[str]) -> Labels | None:
    """What one grader says. Their word on the eye itself comes before that on its visit."""
    if of_eye := [verdict for verdict in own if eye and verdict.eye == eye]:
        return _agreed([_said(verdict, diseases, of_this_eye=True) for verdict in of_eye])
    of_visit = [verdict for verdict in own if verdict.eye is None]
    return _agreed([_said(verdict, diseases, of_this_eye=False) for verdict in of_visit])


def _said(verdict: Verdict, diseases: Sequence[str], of_this_eye: bool) -> Labels | None:
    found = set(verdict.findings or ())
    if verdict.verdict == "ungradable":
        return None
    if verdict.verdict == "no_finding":
        return {"normal": 1, "dr_grade": 0} | dict.fromkeys(diseases, 0)
    # A referral that names no disease rules none out.
    listed = bool(found - GRADES.keys())
    labels = {name: 0 for name in diseases if listed and name not in found}
    if "dr_grade_0" in found or labels.get(RETINOPATHY) == 0:
        labels |= {RETINOPATHY: 0, "dr_grade": 0}
    if of_this_eye:
        labels |= {"normal": 0} | {name: 1 for name in diseases if name in found}
        for name in found & GRADES.keys():
            labels["dr_grade"] = GRADES[name]
    return labels


def _agreed(opinions: list[Labels | None]) -> Labels | None:
    """A finding stands unless someone denies it. Health stands only if all affirm it."""
    said = [each for each in opinions if each is not None]
    if len(said) < 2:
        return next(iter(said), None)

    def stands(name: str, value: int) -> bool:
        healthy = value == (name == "normal")
        return all(each.get(name, None if healthy else value) == value for each in said)

    return {name: value for each in said for name, value in each.items() if stands(name, value)}
