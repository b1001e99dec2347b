import struct
import zlib
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from sslvnet.imaging.decode import decode
from sslvnet.imaging.formats import MAX_BYTES, NotScored, recognise
from tests.forms import dicom, every_form
from tests.helpers import encode, retina

PIXELS = np.ascontiguousarray(retina(300)[20:280])
FORMS = every_form(PIXELS)


def refusal(data, name="file"):
    with pytest.raises(NotScored) as raised:
        decode(data, name, 224)
    return raised.value.status, raised.value.reason


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pixels(name):
    assert np.abs(decode(FORMS[name], name, 224).pixels.astype(int) - PIXELS).mean() < 2


@pytest.mark.parametrize("name", [name for name in FORMS if name != "preview.jpg"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_file_cut_short_fails(name, share):
    assert refusal(FORMS[name][: int(share * len(FORMS[name]))], name)[0] == "failed"


@given(st.sampled_from(["baseline.jpg", "progressive.jpg"]), st.floats(0.05, 0.97))
def test_an_end_marker_does_not_hide_a_cut(name, share):
    assert refusal(FORMS[name][: int(share * len(FORMS[name]))] + b"\xff\xd9")[0] == "failed"


def test_a_progressive_jpeg_cut_between_scans_fails():
    whole = FORMS["progressive.jpg"]
    assert refusal(whole[: whole.rindex(b"\xff\xda")] + b"\xff\xd9") == ("failed", "truncated")


def test_a_preallocated_jpeg_that_was_never_filled_is_not_taken_for_padding():
    whole = FORMS["baseline.jpg"]
    half = whole[: len(whole) // 2].ljust(10 * len(whole), b"\0")
    assert refusal(half + b"\xff\xd9")[0] == refusal(half)[0] == "failed"


def test_a_cut_frame_inside_a_whole_dicom_fails():
    cut = encode(PIXELS)[:4000] + b"\xff\xd9"
    assert refusal(dicom(PIXELS, cut, uid.JPEGBaseline8Bit)) == ("failed", "truncated")


@given(
    st.sampled_from(
        [n for n in FORMS if "lossless_j" not in n and "_ls" not in n and "2000" not in n]
    ),
    st.randoms(),
)
def test_corrupted_bytes_give_pixels_or_a_reason(name, random):
    data = bytearray(FORMS[name])
    for _ in range(4):
        data[random.randrange(random.choice((700, len(data))))] = random.randrange(256)
    try:
        pixels = decode(bytes(data), name, 224).pixels
    except NotScored as problem:
        assert problem.status in ("failed", "skipped") and problem.reason
    else:
        assert pixels.dtype == np.uint8 and pixels.shape[2] == 3


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
def test_high_throughput_jpeg_2000_is_decoded(syntax):
    # retina(64), written by OpenJPH.
    frame = (Path(__file__).parent / "retina-64.jhc").read_bytes()
    data = dicom(retina(64), frame, syntax, PhotometricInterpretation="YBR_RCT")
    assert np.abs(decode(data, "a", 224).pixels.astype(int) - retina(64)).max() <= 1
    assert refusal(dicom(retina(64), frame[:-900], syntax)) == ("failed", "truncated")


@pytest.mark.parametrize(
    "name", ["SC_jpeg_no_color_transform.dcm", "SC_rgb_jpeg_dcmtk.dcm", "SC_rgb_rle.dcm"]
)
def test_pydicoms_colour_files_match_pydicom(name):
    path = Path(pydicom.__file__).parent / "data" / "test_files" / name
    ours = decode(path.read_bytes(), name, 9999).pixels
    assert np.abs(ours.astype(int) - pydicom.dcmread(path).pixel_array).mean() < 1.5


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("Thumbs.db", b"\xd0\xcf\x11\xe0" + bytes(99), "sidecar"),
        ("._x.jpg", b"\x00\x05\x16\x07" + bytes(99), "sidecar"),
        ("x.xml", b"<visit/>", "sidecar"),
        ("x.jpg", b"PK\x03\x04" + bytes(99), "archive"),
        ("x.e2e", b"CMDb" + bytes(99), "vendor_container"),
        ("x", b"%PDF-1.7", "pdf"),
        ("x", dicom(PIXELS, SOPClassUID="1.2.840.10008.5.1.4.1.1.77.1.5.4"), "oct"),
        ("x", dicom(PIXELS, SOPClassUID="1.2.840.10008.5.1.4.1.1.104.1"), "pdf"),
        ("x", dicom(np.stack([PIXELS, PIXELS])), "multi_frame"),
        (
            "x.tif",
            encode(PIXELS, "TIFF", save_all=True, append_images=[Image.fromarray(PIXELS)]),
            "multi_frame",
        ),
        ("notes", b"BMW service record", "not_an_image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_skipped_with_their_reason(name, data, expected):
    assert refusal(data, name) == ("skipped", expected)


def test_a_photographs_name_without_a_photograph_is_a_failure():
    assert refusal(b"", "a.JPG") == ("failed", "empty")
    assert refusal(b"<html>Not found</html>", "a.png") == ("failed", "corrupt")


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_limits_are_applied_from_the_header(side):
    png = encode(PIXELS, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    assert refusal(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]) == (
        "failed",
        "too_large",
    )
    assert refusal(dicom(PIXELS, Rows=side, Columns=side)) == ("failed", "too_large")
    with pytest.raises(NotScored, match="too_large"):
        recognise(png[:256], "a.png", MAX_BYTES + 1)


def test_a_large_jpeg_is_decoded_at_reduced_scale():
    assert decode(encode(retina(1400)), "a.jpg", 224).pixels.shape == (350, 350, 3)
