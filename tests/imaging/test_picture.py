"""The graders' picture: large, nameless, and framed as its overlays are."""

import io

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from sslvnet.imaging.overlay import overlay_jpeg
from sslvnet.imaging.retina import load_retina
from tests.forms import dicom, turned
from tests.helpers import encode, retina

FRAME = np.pad(retina(1100), ((0, 0), (300, 100), (0, 0)))


def named(pixels, place=(20, 60), level=255):
    return cv2.putText(pixels.copy(), "DOE 1951", place, 0, 0.9, (level,) * 3, 2)


def picture(data):
    return simplejpeg.decode_jpeg(load_retina(data, "a", 448, picture=True).picture, strict=True)


def lit_box(pixels):
    """Round what is not black, as shares of the picture."""
    left, top, width, height = cv2.boundingRect((pixels.max(axis=2) > 40).view(np.uint8))
    return np.array([left, top, left + width, top + height]) / (pixels.shape[1::-1] * 2)


FORMS = {
    "jpeg": encode(FRAME),
    "named": encode(named(FRAME)),
    "progressive": encode(FRAME, progressive=True),
    "turned": turned(FRAME, 6, "JPEG"),
    "clipped": encode(FRAME[150:-150]),
    "wide frame": encode(np.pad(FRAME, ((900, 200), (900, 0), (0, 0)))),
    "large": encode(retina(2500), "BMP"),
    "dicom": dicom(FRAME, encode(FRAME), uid.JPEGBaseline8Bit),
}


@pytest.mark.parametrize("name", FORMS)
def test_the_field_has_1024_pixels_and_an_overlay_lies_on_it(name):
    found = load_retina(FORMS[name], name, 448, picture=True)
    assert (found.pixels == load_retina(FORMS[name], name, 448).pixels).all()
    large = simplejpeg.decode_jpeg(found.picture)
    small = simplejpeg.decode_jpeg(overlay_jpeg(found.pixels, np.zeros((7, 7)), found.place))
    left, _, right, _ = lit_box(large)
    assert (right - left) * large.shape[1] >= 1020
    assert len(small) * large.shape[1] / len(large) == pytest.approx(small.shape[1], abs=1.5)
    shrunk = cv2.resize(large, small.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(shrunk.astype(int) - small).mean() < 2.5
    assert np.abs(lit_box(large) - lit_box(small)).max() < 0.007


def test_a_smaller_photograph_is_not_enlarged():
    assert 580 < len(picture(encode(retina(600), "PNG"))) <= 600


@pytest.mark.parametrize(
    "options", [{}, {"restart_marker_rows": 1}, {"keep_rgb": True, "subsampling": 0}]
)
def test_a_plain_jpeg_keeps_its_pixels_and_loses_all_else(options):
    exif = Image.Exif()
    exif[0x013B] = "Secret"
    extras = {"exif": exif, "comment": "Secret", "xmp": b"Secret", "icc_profile": b"Secret"}
    data = encode(FRAME, **options, **extras) + b"Secret" + encode(retina(100))
    shown = load_retina(data, "a", 448, picture=True).picture
    assert b"Secret" not in shown and shown.count(b"\xff\xd8") == 1
    assert (np.array(Image.open(io.BytesIO(shown))) == np.array(Image.open(io.BytesIO(data)))).all()


@pytest.mark.parametrize("place", ["after the scan", "between segments"])
def test_text_hidden_elsewhere_in_a_jpeg_is_not_copied(place):
    data, comment = FORMS["jpeg"], b"\xff\xfe\x00\x08Secret"
    at = len(data) - 2 if place == "after the scan" else data.index(b"\xff\xc4")
    for hidden in (comment, b"Secret" * (place == "between segments")):
        assert b"Secret" not in load_retina(data[:at] + hidden + data[at:], "a", 448, True).picture


@given(
    st.sampled_from([(5, 40), (130, 560), (330, 50), (1240, 40), (1250, 1080), (20, 1090)]),
    st.sampled_from([40, 120, 255]),
)
def test_a_burnt_in_name_is_blacked_out(place, level):
    shown, clean = picture(encode(named(FRAME, place, level))), picture(FORMS["progressive"])
    assert shown.shape == clean.shape and np.abs(shown.astype(int) - clean).max() < 20


def test_a_name_on_a_black_frame_is_blacked_out():
    assert picture(encode(named(np.zeros_like(FRAME)))).max() < 10


def test_both_of_two_eyes_are_shown():
    shown = picture(encode(np.hstack([retina(600), np.zeros((600, 50, 3), np.uint8), retina(600)])))
    assert min(shown[300, 300, 0], shown[300, -300, 0]) > 100 and shown.shape[1] > 1200
