"""DICOM Structured Reports: one TID 1500 document a visit, in its photographs' study.

highdicom builds every item. Most recur, so they are encoded once and documents join their bytes,
which is five times faster than building each document whole.
"""

import io
import re
import struct
import uuid
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import groupby

import highdicom as hd
from pydicom import Dataset, FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import ExplicitVRLittleEndian, OphthalmicPhotography8BitImageStorage

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.results.exports.destination import allowed
from sslvnet.results.exports.visits import (
    Exported,
    Eye,
    Instance,
    Report,
    Statement,
    reports,
    words,
)
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.queries import Filters
from sslvnet.system.threads import map_ahead

SCHEME = "99SSLVNET"
_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_URL, "urn:sslvnet:codes")
_UTF8 = "ISO_IR 192"
_UID = re.compile(r"(?=.{1,64}$)\d+(\.\d+)*", re.ASCII)
_TEXT = re.compile(r"[^\\\x00-\x1f]{0,64}")
_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right, None: None}
_REQUESTS = 16


def export_sr(database: Database, filters: Filters, folder: str) -> Exported:
    """Writes `VISIT_ID.dcm` for each visit, over any earlier one."""
    folder, exported = allowed(database.record, folder), Exported()
    if storage.is_local(folder) and storage.exists(folder) and not storage.is_folder(folder):
        raise UserError(f"{folder} is a file. Give a folder for the reports.")
    admitted = (r for r in reports(database, filters) if exported.admits(r, _objection(r)))
    files = ((storage.join(folder, f"{r.visit_id}.dcm"), _document(r)) for r in admitted)
    threads = 1 if storage.is_local(folder) else _REQUESTS
    for _ in map_ahead(lambda file: storage.write(*file, durable=False), files, threads):
        pass
    return exported


def _objection(report: Report) -> str | None:
    if not report.instances:
        return "no DICOM UIDs are stored for it"
    if not all(_UID.fullmatch(uid) for instance in report.instances for uid in instance[:4]):
        return "a photograph's UIDs are missing or malformed"
    if not all(_TEXT.fullmatch(text or "") for text in (report.patient_id, report.issuer)):
        return "DICOM cannot hold its patient ID or issuer"
    return None


def _document(report: Report) -> bytes:
    prototype, context, measurements, _ = _skeleton()
    groups = [_group(report, "Visit", _shared(report.models, report.statements, False, None))]
    groups += [_eye_group(report, eye) for eye in report.eyes]
    content = _content(context + _item(measurements + _content(b"".join(groups))))
    home = report.instances[0]
    who = report.patient_id, report.issuer, report.visit_date, report.instances
    document = Dataset()
    document.update(prototype)
    stated = {
        # An archive ignores a UID that it already holds, so a changed result must get a new one.
        "SOPInstanceUID": _uid(report.visit_id, *who, content.hex()),
        "SeriesInstanceUID": _uid(report.visit_id, home.study),
        "StudyInstanceUID": home.study,
        "StudyDate": f"{report.visit_date:%Y%m%d}" if report.visit_date else "",
        "AccessionNumber": max(i.accession for i in report.instances if i.study == home.study),
        "PatientID": report.patient_id,
        "IssuerOfPatientID": report.issuer,
        "ContentDate": f"{report.screened_at:%Y%m%d}",
        "ContentTime": f"{report.screened_at:%H%M%S}",
        "CurrentRequestedProcedureEvidenceSequence": _evidence(report.instances),
    }
    document.update(_dataset(**stated))
    document.file_meta = FileMetaDataset()
    document.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    document.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue() + content


def _eye_group(report: Report, eye: Eye) -> bytes:
    items = _shared(report.models, eye.statements, True, eye.side)
    if eye.risk is not None:
        items += _items(hd.sr.Measurement(_code("risk"), eye.risk, codes.UCUM.NoUnits))
    images = (hd.sr.SourceImageForMeasurementGroup(i.sop_class, i.sop) for i in eye.instances)
    return _group(report, words(f"{eye.side or 'unknown'}_eye"), items + _items(images))


def _group(report: Report, name: str, items: bytes) -> bytes:
    tracking = hd.sr.TrackingIdentifier(_uid(report.visit_id, name), name)
    return _item(_skeleton()[3] + _content(_items(tracking) + items))


@lru_cache(4096)
def _shared(models: str, statements: tuple[Statement, ...], eye: bool, side: str | None) -> bytes:
    site = [hd.sr.FindingSite(codes.SCT.Eye, _SIDES[side])] if eye else []
    algorithm = hd.sr.AlgorithmIdentification("sslvnet", models)
    return _items([*site, *algorithm]) + b"".join(map(_statement, statements))


@cache
def _statement(statement: Statement) -> bytes:
    return _items(hd.sr.QualitativeEvaluation(*map(_code, statement)))


def _evidence(instances: list[Instance]) -> list[Dataset]:
    def series(uid: str, own: Iterable[Instance]) -> Dataset:
        images = [
            _dataset(ReferencedSOPClassUID=i.sop_class, ReferencedSOPInstanceUID=i.sop) for i in own
        ]
        return _dataset(SeriesInstanceUID=uid, ReferencedSOPSequence=images)

    return [
        _dataset(
            StudyInstanceUID=study,
            ReferencedSeriesSequence=[series(*each) for each in groupby(own, lambda i: i.series)],
        )
        for study, own in groupby(instances, lambda i: i.study)
    ]


@cache
def _skeleton() -> tuple[Dataset, bytes, bytes, bytes]:
    """What all share: the header, the root's first items, and two containers without their content."""
    blank, device = (
        _uid("blank"),
        hd.sr.DeviceObserverIdentifyingAttributes(_uid("device"), name="sslvnet"),
    )
    unknown = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber")
    photograph = _dataset(
        SOPClassUID=OphthalmicPhotography8BitImageStorage,
        **dict.fromkeys(("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"), blank),
        **dict.fromkeys((*unknown, "StudyID", "StudyDate", "StudyTime"), ""),
    )
    root = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        _code("retinal_screening"),
        [hd.sr.MeasurementsAndQualitativeEvaluations(hd.sr.TrackingIdentifier(blank, "blank"))],
    )
    header = hd.sr.ComprehensiveSR(
        [photograph],
        root[0],
        series_instance_uid=blank,
        series_number=900,
        sop_instance_uid=blank,
        instance_number=1,
        manufacturer="sslvnet",
        series_description=words("retinal_screening"),
        specific_character_set=_UTF8,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name="sslvnet")],
        is_complete=True,
        is_verified=False,
        record_evidence=False,
    )
    header.TimezoneOffsetFromUTC = "+0000"
    *context, measurements = header.ContentSequence
    (group,) = measurements.ContentSequence
    del (
        header.InstanceCreationDate,
        header.InstanceCreationTime,
        header.ContributingEquipmentSequence,
    )
    del header.ContentSequence, measurements.ContentSequence, group.ContentSequence
    return header, _items(context), _encoded(measurements), _encoded(group)


def _dataset(**values: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def _code(code: str) -> Code:
    return Code(code, SCHEME, words(code)[:64])


def _uid(*parts: object) -> str:
    return f"2.25.{uuid.uuid5(_NAMESPACE, repr(parts)).int}"


def _encoded(dataset: Dataset) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    write_dataset(buffer, dataset, _UTF8)
    return buffer.getvalue()


def _item(encoded: bytes) -> bytes:
    return struct.pack("<HHI", 0xFFFE, 0xE000, len(encoded)) + encoded


def _items(datasets: Iterable[Dataset]) -> bytes:
    return b"".join(_item(_encoded(dataset)) for dataset in datasets)


def _content(items: bytes) -> bytes:
    """ContentSequence, whose tag is the last both in a container and in the document."""
    return struct.pack("<HH2s2xI", 0x0040, 0xA730, b"SQ", len(items)) + items
