"""Pictures that look gradable, but are not what the model learned to read."""

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from sslvnet.imaging.quality import CLEAR, judge, measure
from sslvnet.imaging.retina import crop_retina, load_retina
from sslvnet.imaging.rules import LEAST_FIELD, MISLEADING
from sslvnet.results.reasons import REASONS
from tests.forms import dicom
from tests.helpers import encode, retina

EYE = retina(500)
CLIPPED = EYE[70:-70]
STORAGE = "1.2.840.10008.5.1.4.1.1."


def verdict(data, size=448):
    score, fault = judge(measure(load_retina(data, "a", size)))
    return None if score >= CLEAR else fault


def beside(first, second, gap, stacked=False):
    """A negative gap makes them overlap."""
    if stacked:
        return beside(first.swapaxes(0, 1), second.swapaxes(0, 1), gap).swapaxes(0, 1).copy()
    height, width = max(len(first), len(second)), first.shape[1] + gap + second.shape[1]
    both = np.zeros((height, width, 3), np.uint8)
    for part, left in ((first, 0), (second, width - second.shape[1])):
        spot = both[(height - len(part)) // 2 :, left:][: len(part), : part.shape[1]]
        np.maximum(spot, part, out=spot)
    return both


def grey(pixels):
    return np.dstack([pixels.max(axis=2)] * 3)


CASES = {
    "thumbnail": ("small_field", encode(retina(160), "PNG")),
    "corner": ("small_field", encode(np.pad(retina(200), ((0, 900), (0, 1300), (0, 0))))),
    "speck": ("small_field", encode(np.pad(retina(120), ((700, 200), (900, 400), (0, 0))))),
    "two eyes": ("two_eyes", encode(beside(CLIPPED, retina(520)[80:-80], 60))),
    "touching": ("two_eyes", encode(beside(EYE, EYE[:, ::-1], -20))),
    "swapped": ("swapped_colours", encode(EYE[..., ::-1])),
    "wide class": ("wide_field", dicom(EYE, SOPClassUID=STORAGE + "77.1.5.5")),
    "wide 3D class": ("wide_field", dicom(EYE, SOPClassUID=STORAGE + "77.1.5.6")),
    "wide angle": ("wide_field", dicom(EYE, HorizontalFieldOfView=133.0)),
    "wide type": ("wide_field", dicom(EYE, ImageType=["ORIGINAL", "PRIMARY", "", "WIDEFIELD"])),
    "montage": ("montage", dicom(EYE, ImageType=["DERIVED", "PRIMARY", "MONTAGE", "COLOR"])),
}


def test_the_bundled_model_calls_each_ungradable_with_its_reason(tmp_path, bundled):
    for name, (_, data) in CASES.items():
        (tmp_path / name).write_bytes(data)
    found = bundled.predict([tmp_path / name for name in CASES])
    assert [(p.decision, p.reason, p.labels) for p in found] == [
        ("ungradable", reason, []) for reason, _ in CASES.values()
    ]
    assert {reason for reason, _ in CASES.values()} == set(MISLEADING) <= set(REASONS)


@pytest.mark.parametrize("size", [64, 448])
def test_the_field_is_measured_in_the_files_pixels_whatever_the_model_takes(size):
    assert load_retina(encode(retina(1400)), "a", size).width > 1350
    assert verdict(encode(retina(LEAST_FIELD - 4)), size) == "small_field"
    assert verdict(encode(retina(LEAST_FIELD + 12)), size) != "small_field"


def test_a_thumbnail_with_no_round_field_is_not_graded_either():
    assert verdict(encode(retina(250)[45:-45, 45:-45])) == "not_fundus"


@given(
    st.sampled_from([EYE, CLIPPED]),
    st.integers(200, 500),
    st.integers(-60, 200),
    st.booleans(),
    st.booleans(),
    st.sampled_from([lambda x: x, lambda x: x // 4, grey]),
)
def test_two_eyes_are_found_in_any_arrangement(first, side, gap, stacked, swap, change):
    # Clipped fields that touch along their straight edges overlap by none.
    gap = max(gap, 0) if first is CLIPPED and stacked else gap * side // 500
    pair = (first, change(retina(side)))[:: -1 if swap else 1]
    assert judge(measure(crop_retina(beside(*pair, gap, stacked), 224))) == (0, "two_eyes")


def test_eyes_on_a_white_page_and_in_a_grid_are_found():
    page = np.pad(beside(EYE, EYE, 40), ((50, 50), (50, 50), (0, 0)), constant_values=255)
    page[:, 550:590] = 255
    assert verdict(encode(page)) == verdict(encode(np.tile(EYE, (2, 2, 1)))) == "two_eyes"
    assert verdict(encode(np.vstack([CLIPPED, CLIPPED]))) == "two_eyes"


@pytest.mark.parametrize("colour", [(255, 255, 255), (30, 60, 160), (128, 128, 128)])
def test_a_label_beside_the_eye_is_no_second_eye(colour):
    assert verdict(encode(beside(EYE, np.full((220, 240, 3), colour, np.uint8), 30))) is None


def test_an_ordinary_field_of_view_and_image_type_are_graded():
    tags = {"HorizontalFieldOfView": 60.0, "ImageType": ["ORIGINAL", "PRIMARY", "", "COLOR"]}
    assert verdict(dicom(EYE, **tags)) is None


def test_a_blue_picture_with_no_surround_is_no_fundus():
    assert verdict(encode(skimage.data.rocket())) == "not_fundus"
    assert verdict(encode(retina(900)[200:-200, 200:-200, ::-1])) == "not_fundus"


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_files_give_the_8_bit_input(bits, suffix):
    def difference(values, pixels):
        data = cv2.imencode(suffix, values.astype(np.uint16)[..., ::-1])[1].tobytes()
        found = load_retina(data, "a", 224).pixels.astype(int)
        return np.abs(found - crop_retina(pixels, 224).pixels).max()

    assert difference(EYE.astype(int) << (bits - 8), EYE) == 0
    assert difference((EYE * ((2**bits - 1) / 255)).round(), EYE) == 0
    assert difference(EYE.astype(int) // 6 << (bits - 8), EYE // 6) == 0, "a dark one stays dark"
