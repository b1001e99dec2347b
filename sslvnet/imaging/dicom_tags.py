"""The DICOM tags that say whose eye a file shows."""

import io
import zlib
from contextlib import suppress

import pydicom
from pydicom.filereader import read_partial

from sslvnet.imaging.tags import camera_name, plain

# The first keyword that is stated wins.
_KEYWORDS = {
    "site": ("InstitutionName",),
    "issuer": ("IssuerOfPatientID",),
    "patient_id": ("PatientID",),
    "visit_date": ("StudyDate", "AcquisitionDate", "ContentDate"),
    "eye": ("ImageLaterality", "Laterality"),
    "accession": ("AccessionNumber",),
    "study_uid": ("StudyInstanceUID",),
    "series_uid": ("SeriesInstanceUID",),
    "sop_uid": ("SOPInstanceUID",),
    "sop_class_uid": ("SOPClassUID",),
}
_ISSUER, _LAST = 0x0010_0021, 0x0020_0062
_DEFLATED = pydicom.uid.DeflatedExplicitVRLittleEndian.encode()
_EXPLICIT = pydicom.uid.ExplicitVRLittleEndian.encode().ljust(len(_DEFLATED), b"\0")
_HEADER_BYTES = 2**22


def inflated(data: bytes, limit: int) -> bytes:
    """A deflated file as a plain one, cut at `limit` bytes. pydicom would inflate any amount."""
    end = 144 + int.from_bytes(data[140:144], "little")
    if data[128:132] != b"DICM" or data.find(_DEFLATED, 0, min(end, 4096)) < 0:
        return data
    body = zlib.decompressobj(-zlib.MAX_WBITS).decompress(memoryview(data)[end:], limit)
    return data[:end].replace(_DEFLATED, _EXPLICIT) + body


def tags_of(dataset: pydicom.Dataset) -> dict[str, str]:
    def text(keyword: str) -> str:
        # One malformed value does not cost the others.
        with suppress(Exception):
            value = dataset.get(keyword)
            many = isinstance(value, pydicom.multival.MultiValue)
            return plain("\\".join(map(str, value)) if many else value)
        return ""

    tags = {name: next(filter(None, map(text, words)), "") for name, words in _KEYWORDS.items()}
    tags["camera"] = camera_name(text("Manufacturer"), text("ManufacturerModelName"))
    return {name: value for name, value in tags.items() if value}


def salvage_tags(data: bytes) -> dict[str, str]:
    """From a file that may end anywhere. Half of an ID is another patient's, so it is dropped."""
    data, reached = inflated(data, _HEADER_BYTES), 0

    def past_the_last(tag: int, *_: object) -> bool:
        nonlocal reached
        reached = tag
        return tag > _LAST

    with suppress(Exception):
        dataset = read_partial(io.BytesIO(data), past_the_last, force=True)
        if reached > _LAST:
            return tags_of(dataset)
    tags = tags_of(read_partial(io.BytesIO(data), lambda tag, *_: tag >= reached, force=True))
    if reached <= _ISSUER:
        tags.pop("patient_id", None)
    return tags
