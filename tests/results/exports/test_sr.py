import json
import shutil
import subprocess
from datetime import date

import highdicom as hd
import pydicom
import requests
from pydicom.sr.codedict import codes

from sslvnet.cluster.local import listening
from sslvnet.results.exports.sr import export_sr
from sslvnet.results.exports.visits import words
from sslvnet.results.reasons import REASONS
from sslvnet.results.sql.database import open_results
from sslvnet.results.sql.queries import Filters
from tests.forms import dicom
from tests.helpers import free_port, needs, running, variant, wait_for
from tests.rows import commit, row


def exported(database, folder, **filters):
    outcome = export_sr(database, Filters(**filters), str(folder))
    reports = {report.PatientID: report for report in map(hd.sr.srread, folder.glob("*"))}
    assert outcome.written == len(reports)
    return reports, {visit.patient_id: visit.why for visit in outcome.left_out}


def groups(report):
    """As highdicom reads them: side, statements, risk and photographs."""
    return {
        group.tracking_identifier: (
            [site.laterality for site in group.finding_sites],
            [(item.name.value, item.value.value) for item in group.get_qualitative_evaluations()],
            [item.value for item in group.get_measurements()],
            [item.referenced_sop_instance_uid for item in group.source_images],
        )
        for group in report.content.get_image_measurement_groups()
    }


def test_a_report_holds_each_eyes_findings(visits, tmp_path):
    reports, left_out = exported(visits, tmp_path / "sr")
    assert left_out == {
        "jpeg": "no DICOM UIDs are stored for it",
        "bad uid": "a photograph's UIDs are missing or malformed",
        "back\\slash": "DICOM cannot hold its patient ID or issuer",
        "untrained": "an untrained model scored it",
        None: "its patient is not known",
    }
    sick = reports["sick é"]
    assert (sick.StudyInstanceUID, sick.AccessionNumber) == ("1.2.1", "A1")
    assert (sick.IssuerOfPatientID, sick.StudyDate) == ("Zürich/1", "20260314")
    assert (sick.VerificationFlag, sick.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert not sick.PatientName and not sick.PatientBirthDate
    found = [("finding", "diabetic_retinopathy"), ("finding", "ninth_label")]
    assert groups(sick) == {
        "Visit": ([], [("decision", "refer"), ("urgency", "urgent"), *found], [], []),
        "Left eye": (
            [codes.SCT.Left],
            [("decision", "refer"), *found, ("dr_grade", "dr_grade_3")],
            [0.9877],
            ["1.2.1.1.10", "1.2.1.1.11"],
        ),
        "Right eye": (
            [codes.SCT.Right],
            [("decision", "no_finding"), ("dr_grade", "dr_grade_0")],
            [0.1],
            ["1.2.1.1.12"],
        ),
    }
    texts = hd.sr.utils.find_content_items(sick, value_type="TEXT", recursive=True)
    assert {
        (codes.DCM.AlgorithmName.value, "sslvnet"),
        (codes.DCM.AlgorithmVersion.value, "m"),
    } <= {(item.name.value, item.value) for item in texts}
    unread, sideless = groups(reports["unread"]), groups(reports["sideless"])
    assert unread["Left eye"][1:3] == ([("decision", "ungradable"), ("reason", "truncated")], [])
    assert unread["Right eye"][1] == [("decision", "not_photographed")]
    assert sideless["Unknown eye"][:2] == ([None], [("decision", "refer"), ("finding", "glaucoma")])
    assert [study for study, *_ in reports["clear"].get_evidence()] == ["1.2.2", "1.2.9"]
    assert set(exported(visits, tmp_path / "some", decision=["no_finding"])[0]) == {"clear"}


def test_the_validators_accept_every_report(visits, tmp_path):
    exported(visits, tmp_path / "sr")
    for path in (tmp_path / "sr").iterdir():
        checked, dumped = (
            subprocess.run([needs(shutil.which(name), name), path], capture_output=True, text=True)
            for name in ("dciodvfy", "dsrdump")
        )
        assert "ComprehensiveSR" in checked.stderr and "Error" not in checked.stderr
        assert dumped.returncode == 0 and "Triage decision" in dumped.stdout
        # dcmtk says that it does not check UTF-8 values.
        assert all("VR checker does not support" in line for line in dumped.stderr.splitlines())


def test_uids_repeat_until_the_result_changes(tmp_path):
    uids = {
        "study_uid": "1.2",
        "series_uid": "1.3",
        "sop_uid": "1.4",
        "visit_date": date(2026, 3, 14),
    }
    uids |= {"sop_class_uid": pydicom.uid.OphthalmicPhotography8BitImageStorage}
    seen = []
    for decision in ("no_finding", None, "refer"):
        if decision:
            database = commit(tmp_path / "out", None, [row("a", decision, "7", "left", **uids)])
        else:
            database.rebuild()
        report = exported(database, tmp_path / "sr")[0]["7"]
        seen.append((report.SeriesInstanceUID, report.SOPInstanceUID))
    assert seen[0] == seen[1] and seen[1][0] == seen[2][0] and seen[1][1] != seen[2][1]


def test_every_reason_fits_a_code_meaning():
    assert max(len(words(code)) for code in REASONS) <= 64


def test_orthanc_files_a_screened_visit_under_its_study(screen, bundled, tmp_path):
    program = needs(shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin"), "Orthanc")
    (archive := tmp_path / "archive").mkdir()
    visit = {"PatientID": "7", "IssuerOfPatientID": "N", "StudyDate": "20260314"}
    visit |= {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4", "AccessionNumber": "A7"}
    for number, eye in enumerate("LR"):
        (archive / eye).write_bytes(dicom(variant(number), ImageLaterality=eye, **visit))
    screen(archive, tmp_path / "out", model=bundled.bundle.location, report=False)
    (report,) = exported(open_results(str(tmp_path / "out"), None), tmp_path / "sr")[0].values()
    (path,) = (tmp_path / "sr").iterdir()
    assert b"Secret" not in path.read_bytes() and b"19510203" not in path.read_bytes()
    assert {sop for *_, sop, _ in report.get_evidence()} == {
        pydicom.dcmread(file).SOPInstanceUID for file in archive.iterdir()
    }

    port, folder = free_port(), str(tmp_path / "orthanc")
    settings = {"HttpPort": port, "DicomServerEnabled": False, "RemoteAccessAllowed": False}
    settings |= {"StorageDirectory": folder, "IndexDirectory": folder}
    (tmp_path / "orthanc.json").write_text(json.dumps(settings))
    with running([program, tmp_path / "orthanc.json"], stderr=subprocess.DEVNULL):
        wait_for(lambda: listening(port))
        url = f"http://127.0.0.1:{port}"
        files = [*archive.iterdir(), path, path]
        stored = [requests.post(f"{url}/instances", file.read_bytes()).json() for file in files]
        (study,) = requests.get(f"{url}/studies?expand").json()
    assert [each["Status"] for each in stored] == ["Success"] * 3 + ["AlreadyStored"]
    assert (
        len(study["Series"]) == 2 and study["PatientMainDicomTags"]["PatientName"] == "Secret^Name"
    )
