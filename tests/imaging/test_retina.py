import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st

from sslvnet.imaging.overlay import overlay
from sslvnet.imaging.quality import CLEAR, UNREADABLE, judge, measure
from sslvnet.imaging.retina import crop_retina, load_retina
from tests.helpers import encode, retina

ALONE = crop_retina(retina(), 224).pixels.astype(int)


def framed(top, left, bottom, right, level=0):
    pixels = retina().copy()
    pixels[pixels.max(axis=2) < 30] = level
    return cv2.copyMakeBorder(
        pixels, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(level,) * 3
    )


@given(st.tuples(*[st.integers(0, 300)] * 4), st.sampled_from([0, 9, 30, 255]))
def test_the_crop_ignores_the_frame(borders, level):
    assert np.median(np.abs(crop_retina(framed(*borders, level), 224).pixels - ALONE)) <= 2


def test_text_around_the_retina_is_masked():
    pixels = framed(0, 150, 0, 150)
    for place in ((5, 40), (160, 30), (760, 680), (150, 690)):
        cv2.putText(pixels, "DOE 1951", place, cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2)
    cropped = crop_retina(pixels, 224).pixels
    assert cropped[(ALONE == 0).all(axis=2)][:, 2].max() < 100
    assert np.abs(cropped - ALONE).mean() < 2


def test_a_small_retina_in_a_large_jpeg_keeps_its_detail():
    assert load_retina(encode(framed(600, 900, 600, 900)), "a.jpg", 448).width > 440


@given(st.integers(900, 2000), st.tuples(*[st.integers(0, 99)] * 4))
@settings(max_examples=8)
def test_a_jpeg_and_its_lossless_copy_are_cropped_on_one_grid(side, borders):
    """Half a pixel's shift moves these stripes by tens of levels."""
    pixels = cv2.resize(retina(), (side, side))
    centre = pixels[side // 5 : -side // 5, side // 5 : -side // 5]
    stripes = np.arange(len(centre)) * 448 // side % 4 < 2
    centre[stripes] //= 2
    centre[:, stripes, 1] //= 2
    pixels = cv2.copyMakeBorder(pixels, *borders, cv2.BORDER_CONSTANT)
    jpeg = encode(pixels, quality=98, subsampling=0)
    copy = encode(simplejpeg.decode_jpeg(jpeg), "BMP")
    first, second = (load_retina(data, "a", 448) for data in (jpeg, copy))
    assert np.abs(first.pixels.astype(int) - second.pixels).mean() < 1


@given(st.integers(32, 900), st.integers(32, 900), st.integers(0, 255))
def test_any_picture_gives_a_square_and_a_score(width, height, level):
    cropped = crop_retina(np.full((height, width, 3), level, np.uint8), 224)
    assert cropped.pixels.shape == (224, 224, 3)
    assert judge(measure(cropped))[0] < UNREADABLE


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        ("too_dark", lambda x: x // 10),
        ("washed_out", lambda x: cv2.multiply(x, (4, 4, 4))),
        ("blurred", lambda x: cv2.GaussianBlur(x, (0, 0), 12)),
        ("covered", lambda x: x * (np.arange(len(x)) > len(x) / 2)[:, None, None]),
        ("covered", lambda x: x * (np.arange(len(x)) > len(x) / 2)[:, None]),
    ],
)
def test_each_fault_is_named(fault, spoil):
    score, found = judge(measure(crop_retina(spoil(retina()), 448)))
    assert (score < UNREADABLE, found) == (True, fault)
    assert judge(measure(crop_retina(retina(), 448)))[0] > CLEAR


def test_an_overlay_changes_only_the_hot_part():
    heat, pixels = np.zeros((7, 7), np.float32), ALONE.astype(np.uint8)
    heat[2, 2] = 1
    drawn = overlay(pixels, heat)
    changed = (drawn != pixels).any(axis=2)
    assert drawn[80, 80, 1] > pixels[80, 80, 1] + 50, "the hottest point is yellow"
    assert changed[80, 80] and not changed[140:].any()
