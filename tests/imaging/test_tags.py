import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.retina import load_retina
from sslvnet.imaging.tags import camera_name, read_tags
from tests.forms import PHOTOGRAPH, dicom
from tests.helpers import encode, retina

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PIXELS = np.ascontiguousarray(retina(120))
STATED = {
    "site": ("InstitutionName", "Zürich Nord"),
    "issuer": ("IssuerOfPatientID", "NORTH"),
    "patient_id": ("PatientID", "1234567"),
    "visit_date": ("StudyDate", "20260314"),
    "eye": ("ImageLaterality", "L"),
    "camera": ("ManufacturerModelName", "TRC-NW400"),
    "accession": ("AccessionNumber", "A77"),
    "study_uid": ("StudyInstanceUID", "1.2.3"),
    "series_uid": ("SeriesInstanceUID", "1.2.3.4"),
    "sop_uid": ("SOPInstanceUID", "1.2.3.4.5"),
    "sop_class_uid": ("SOPClassUID", PHOTOGRAPH),
}
TAGS = {name: text for name, (_, text) in STATED.items()}
EXIF_TAGS = {"camera": "Canon CR-2", "exif_date": "2026:03:14 09:30:00"}


def tagged_dicom(syntax=uid.ExplicitVRLittleEndian):
    item = pydicom.Dataset()
    item.PatientID = "another"
    others = pydicom.DataElement("OtherPatientIDsSequence", "SQ", [item], is_undefined_length=True)
    extra = {"SpecificCharacterSet": "ISO_IR 192", "OtherPatientIDsSequence": others}
    return dicom(PIXELS, syntax=syntax, **dict(STATED.values()), **extra)


def with_exif(kind, taken="2026:03:14 09:30:00"):
    exif = Image.Exif()
    exif.update({0x010F: "Canon", 0x0110: "CR-2\0\0", 0x0132: "2027:01:01 00:00:00"})
    exif.update({0x013B: "Secret Name", 0x8769: {0x9003: taken}})
    return encode(PIXELS, kind, exif=exif.tobytes())


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (tagged_dicom(), TAGS),
        (tagged_dicom(uid.ImplicitVRLittleEndian), TAGS),
        *((with_exif(kind), EXIF_TAGS) for kind in ("JPEG", "PNG", "TIFF")),
    ],
    ids=["explicit", "implicit", "jpeg", "png", "tiff"],
)
def test_tags_are_the_same_decoded_or_not_and_survive_a_cut(data, expected):
    assert load_retina(data, "a", 64).tags == read_tags(data) == expected
    with pytest.raises(NotScored) as raised:
        load_retina(data[: len(data) // 2], "a", 64)
    assert raised.value.tags == expected


def test_webp_has_exif_too():
    assert load_retina(with_exif("WEBP"), "a", 64).tags == EXIF_TAGS


def test_an_unset_clock_and_the_time_of_editing_are_no_date():
    assert read_tags(with_exif("JPEG", "0000:00:00 00:00:00")) == {"camera": "Canon CR-2"}


@pytest.mark.parametrize(
    ("data", "whole"),
    [(tagged_dicom(), TAGS), (with_exif("JPEG"), EXIF_TAGS)],
    ids=["dicom", "jpeg"],
)
def test_a_cut_never_gives_part_of_a_value(data, whole):
    for end in range(900):
        found = read_tags(data[:end])
        assert found.items() - whole.items() <= {("camera", "Canon"), ("camera", "CR-2")}
        assert ("patient_id" in found) == ("issuer" in found)
    assert found == whole


def test_a_cut_inside_a_sequence_keeps_the_patient():
    data = tagged_dicom()
    assert read_tags(data[: data.index(b"another") + 3])["patient_id"] == "1234567"


@given(st.sampled_from([tagged_dicom(), *map(with_exif, ("JPEG", "PNG", "TIFF"))]), st.randoms())
def test_damaged_tags_are_storable_text(data, random):
    data = bytearray(data)
    for _ in range(6):
        data[random.randrange(700)] = random.randrange(256)
    assert all(text.encode() and "\0" not in text for text in read_tags(bytes(data)).values())


def test_a_camera_names_its_maker_once():
    assert camera_name("NIKON CORPORATION", "NIKON D7000") == "NIKON D7000"
    assert (camera_name("Topcon", ""), camera_name("", "NW400")) == ("Topcon", "NW400")
