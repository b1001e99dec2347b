"""FHIR R4 as NDJSON: for each visit, an Observation an eye and then its DiagnosticReport."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import quote

from sslvnet.results.exports.destination import allowed, publishing
from sslvnet.results.exports.visits import Exported, Eye, Report, reports, words
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.queries import Filters
from sslvnet.screening.identity import folded

Resource = dict[str, Any]

CODES = "urn:sslvnet:codes"
_EYE = {"system": "http://snomed.info/sct", "code": "81745001"}
_ACCESSION = {
    "coding": [{"system": "http://terminology.hl7.org/CodeSystem/v2-0203", "code": "ACSN"}]
}
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def export_fhir(database: Database, filters: Filters, path: str) -> Exported:
    exported = Exported()
    with publishing(allowed(database.record, path)) as draft, open(draft, "w") as file:
        for report in reports(database, filters):
            if exported.admits(report):
                file.writelines(_encode(resource) + "\n" for resource in _resources(report))
    return exported


def _resources(report: Report) -> Iterator[Resource]:
    shared: Resource = {
        "status": "preliminary",
        "subject": _patient(report),
        "issued": report.screened_at.isoformat(),
    }
    if report.visit_date:
        shared["effectiveDateTime"] = report.visit_date.isoformat()
    observations = [_observation(report, eye) | shared for eye in report.eyes]
    yield from observations
    answers = [answer for _, answer in report.statements]
    studies = sorted({instance.study for instance in report.instances} - {""})
    accessions = sorted({instance.accession for instance in report.instances} - {""})
    lists = {
        "imagingStudy": [
            _known_by("ImagingStudy", system="urn:dicom:uid", value=f"urn:oid:{uid}")
            for uid in studies
        ],
        "basedOn": [
            _known_by("ServiceRequest", type=_ACCESSION, value=text) for text in accessions
        ],
    }
    yield {
        "resourceType": "DiagnosticReport",
        "id": f"sslvnet-{report.visit_id}",
        **shared,
        "code": _concept("retinal_screening"),
        "result": [{"reference": f"Observation/{each['id']}"} for each in observations],
        "conclusion": ". ".join(map(words, answers)) + ".",
        "conclusionCode": list(map(_concept, answers)),
        **{name: references for name, references in lists.items() if references},
    }


def _observation(report: Report, eye: Eye) -> Resource:
    (_, decision), *details = eye.statements
    parts = [{"code": _concept(q), "valueCodeableConcept": _concept(a)} for q, a in details]
    if eye.risk is not None:
        parts.append({"code": _concept("risk"), "valueQuantity": {"value": eye.risk}})
    side = f"{eye.side or 'unknown'}_eye"
    return {
        "resourceType": "Observation",
        "id": f"sslvnet-{report.visit_id}-{eye.side or 'unknown'}",
        "code": _concept("eye_result"),
        "bodySite": {"coding": [*_concept(side)["coding"], _EYE], "text": words(side)},
        "device": {"display": f"sslvnet, model {report.models}"},
        "valueCodeableConcept": _concept(decision),
        **({"component": parts} if parts else {}),
    }


def _patient(report: Report) -> Resource:
    """By identifier alone: the hospital's own Patient holds the name."""
    issuer = report.issuer or report.site
    if issuer is None:
        return _known_by("Patient", value=report.patient_id)
    system = f"urn:sslvnet:issuer:{quote(folded(issuer), safe='')}"
    return _known_by(
        "Patient", system=system, value=report.patient_id, assigner={"display": issuer}
    )


def _known_by(kind: str, **identifier: Any) -> Resource:
    return {"type": kind, "identifier": identifier}


@cache
def _concept(code: str) -> Resource:
    return {"coding": [{"system": CODES, "code": code, "display": words(code)}]}
