import json
import re

from fhir.resources.R4B import get_fhir_model_class
from pydicom.sr.codedict import codes

from sslvnet.io import storage
from sslvnet.results.exports.fhir import export_fhir
from sslvnet.results.exports.sr import export_sr
from sslvnet.results.sql.queries import Filters
from tests.rows import commit, row


def code(concept):
    return concept["coding"][0]["code"]


def has_empty_value(node):
    """FHIR forbids them, though fhir.resources lets them pass."""
    values = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return node in (None, "", [], {}) or any(map(has_empty_value, values))


def test_reports_are_valid_stable_and_say_what_each_eye_shows(visits, tmp_path):
    outcome = export_fhir(visits, Filters(), str(tmp_path / "a.ndjson"))
    assert (outcome.written, {v.patient_id for v in outcome.left_out}) == (7, {None, "untrained"})
    text, known, patients = (tmp_path / "a.ndjson").read_text(), {}, {}
    for resource in map(json.loads, text.splitlines()):
        get_fhir_model_class(resource["resourceType"]).model_validate(resource)
        assert resource["status"] == "preliminary" and not has_empty_value(resource)
        assert re.fullmatch(r"[A-Za-z0-9.-]{1,64}", resource["id"])
        assert (
            known.setdefault(f"{resource['resourceType']}/{resource['id']}", resource) is resource
        )
        if resource["resourceType"] == "DiagnosticReport":
            eyes = [known[each["reference"]] for each in resource["result"]]
            assert all(eye["subject"] == resource["subject"] for eye in eyes)
            patients[resource["subject"]["identifier"]["value"]] = resource, eyes

    report, (left, right) = patients["sick é"]
    assert report["subject"]["identifier"]["system"] == "urn:sslvnet:issuer:z%C3%BCrich%2F1"
    assert report["imagingStudy"][0]["identifier"]["value"] == "urn:oid:1.2.1"
    assert report["basedOn"][0]["identifier"]["value"] == "A1"
    assert report["effectiveDateTime"] == "2026-03-14"
    found = ["diabetic_retinopathy", "ninth_label"]
    assert list(map(code, report["conclusionCode"])) == ["refer", "urgent", *found]
    assert (code(left["bodySite"]), code(left["valueCodeableConcept"])) == ("left_eye", "refer")
    assert left["bodySite"]["coding"][1]["code"] == codes.SCT.Eye.value
    *coded, risk = left["component"]
    assert [code(part["valueCodeableConcept"]) for part in coded] == [*found, "dr_grade_3"]
    assert risk["valueQuantity"] == {"value": 0.9877}
    assert code(right["valueCodeableConcept"]) == "no_finding"
    decisions = {
        who: [code(e["valueCodeableConcept"]) for e in eyes] for who, (_, eyes) in patients.items()
    }
    assert decisions["unread"] == ["ungradable", "not_photographed"]
    assert decisions["sideless"] == ["not_photographed", "not_photographed", "refer"]
    assert patients["jpeg"][0]["subject"]["identifier"]["assigner"] == {"display": "North"}

    visits.rebuild()
    export_fhir(visits, Filters(), str(tmp_path / "a.ndjson"))
    assert (tmp_path / "a.ndjson").read_text() == text
    assert export_fhir(visits, Filters(decision=["no_finding"]), str(tmp_path / "b")).written == 1


def test_both_formats_go_to_s3(tmp_path, bucket):
    uids = dict.fromkeys(("study_uid", "series_uid", "sop_uid", "sop_class_uid"), "1.2")
    database = commit(tmp_path, None, [row("a", "refer", "7", "left", **uids)])
    export_fhir(database, Filters(), f"{bucket}/r.ndjson")
    export_sr(database, Filters(), f"{bucket}/sr")
    assert storage.read(f"{bucket}/r.ndjson").count(b"\n") == 3
    (name,) = storage.names_in(f"{bucket}/sr")
    assert storage.read(f"{bucket}/sr/{name}")[128:132] == b"DICM"
