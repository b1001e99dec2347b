import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from sslvnet.imaging.quality import CLEAR, UNREADABLE, Measures, judge, measure
from sslvnet.imaging.retina import crop_retina
from sslvnet.inference import triage
from sslvnet.inference.gate import gate
from sslvnet.model.outputs import GRADES, LABELS, RIGHT_EYE, OperatingPoint, Output
from tests.helpers import encode, retina

POINT = OperatingPoint(
    outputs=tuple(Output(name=name, kind="label", threshold=0.4) for name in LABELS),
    clear_below=0.3,
)
GRADING = OperatingPoint.uncalibrated((*LABELS, *GRADES, RIGHT_EYE))
GOOD = Measures(
    colour=0.6, brightness=140, glare=0, clipped=0, detail=1, sharpness=1.3, coverage=1, roundness=1
)


def decide(probability, point=POINT, poor=False):
    probability = np.array([probability], float)
    return triage.decide(
        point,
        triage.label_calls(point.thresholds, probability)[0],
        triage.low_risk(point, probability)[0],
        poor,
    )


def test_each_decision():
    healthy = [0.9] + [0.01] * 7
    assert decide(healthy) == ("no_finding", None)
    assert decide(healthy, poor=True) == ("review", "low_quality")
    assert decide([0.9, 0.5] + [0.01] * 6) == ("refer", None)
    assert decide([0.5, 0.3] + [0.01] * 6) == ("review", "unsure")
    assert decide([0.9] + [0.01] * 7, POINT.with_output("normal", threshold=0.95)) == (
        "review",
        "contradiction",
    )
    assert decide(healthy, POINT.with_output("other", learned=False)) == (
        "review",
        "partial_model",
    )


def test_an_outputs_own_limit_holds_back_an_eye_of_low_risk():
    faint = [0.9, 0.01, 0.06] + [0.01] * 5
    assert decide(faint) == ("no_finding", None)
    assert decide(faint, POINT.with_output("glaucoma", clear_below=0.05)) == ("review", "unsure")


@given(st.lists(st.floats(-9, 9), min_size=12, max_size=12))
def test_grades_agree_with_the_retinopathy_label(logits):
    probability = triage.calibrated(GRADING, np.array([logits]))
    assert (np.diff(probability[0, [1, 8, 9, 10]]) <= 0).all()
    called = triage.label_calls(GRADING.thresholds, probability[:, :8])[0, 1]
    assert (triage.dr_grades(GRADING, probability)[0] > 0) == called


def test_grade_and_side_are_read_from_their_outputs():
    logits = np.full((3, 12), -5.0)
    logits[1:, 1], logits[2, 8:10], logits[:, 11] = 5, 5, (-5, 1, 5)
    point = GRADING.with_output(RIGHT_EYE, threshold=0.9)
    probability = triage.calibrated(point, logits)
    assert triage.dr_grades(point, probability) == [0, 1, 3]
    assert triage.eyes_seen(point, probability) == ["left", None, "right"]
    assert (
        triage.dr_grades(POINT, probability) == triage.eyes_seen(POINT, probability) == [None] * 3
    )


@given(st.lists(st.floats(0, 1), min_size=8, max_size=8), st.integers(1, 7), st.floats(0, 1))
def test_more_disease_never_clears_an_eye(probability, label, more):
    worse = [max(p, more) if i == label else p for i, p in enumerate(probability)]
    assert decide(worse)[0] != "no_finding" or decide(probability)[0] == "no_finding"


def test_a_blurred_cataract_stays_gradable_but_a_strange_picture_does_not():
    hazy = GOOD._replace(detail=0.1)
    assert gate(hazy, 0.3, cataract=False)[1] == "blurred"
    assert gate(hazy, 0.3, cataract=True)[1] is None
    assert gate(hazy, 1.5, cataract=True)[1] == "not_fundus"


def predict(bundled, folder, pictures):
    for name, pixels in pictures.items():
        (folder / f"{name}.png").write_bytes(encode(np.ascontiguousarray(pixels), "PNG"))
    return dict(
        zip(pictures, bundled.predict([folder / f"{name}.png" for name in pictures]), strict=True)
    )


def test_what_is_no_fundus_photograph_gets_no_labels(bundled, tmp_path):
    pictures = {
        name: getattr(skimage.data, name)()
        for name in ("chelsea", "coffee", "astronaut", "rocket", "immunohistochemistry")
    }
    disc = np.hypot(*np.mgrid[-249.5:250, -249.5:250])[..., None] < 245
    pictures |= {
        f"round_{name}": cv2.resize(pixels, (500, 500)) * disc for name, pixels in pictures.items()
    }
    pictures |= {"grey": cv2.cvtColor(retina(), cv2.COLOR_RGB2GRAY), "page": skimage.data.page()}
    pictures |= {
        f"blank{level}": np.full((300, 400, 3), level, np.uint8) for level in (0, 128, 255)
    }
    pictures["orange_disc"] = disc * np.array([200, 90, 40], np.uint8)
    found = predict(bundled, tmp_path, pictures)
    assert {
        n: p.decision
        for n, p in found.items()
        if p.decision != "ungradable" or p.labels or p.gradcam
    } == {}


@pytest.mark.parametrize("spoil", ["dark", "blur", "burnt", "haze", "half", "lid"])
def test_a_spoiled_healthy_retina_is_never_cleared(bundled, tmp_path, spoil):
    pixels = retina()
    upper = (np.arange(len(pixels)) < len(pixels) / 2)[:, None, None]
    spoiled = {
        "dark": pixels // 6,
        "blur": cv2.GaussianBlur(pixels, (0, 0), 6),
        "burnt": cv2.multiply(pixels, (3, 3, 3)),
        "haze": (pixels * 0.3 + 170).astype(np.uint8),
        "half": pixels * upper,
        "lid": np.where(upper & (pixels[..., :1] > 20), np.array([170, 110, 90], np.uint8), pixels),
    }
    found = predict(bundled, tmp_path, {"clean": pixels, "spoiled": spoiled[spoil]})
    assert found["clean"].quality > 0.5 > found["spoiled"].quality
    assert found["spoiled"].decision != "no_finding"


def test_a_retina_with_its_red_channel_burnt_out_is_not_clear():
    burnt = cv2.multiply(retina(), (1.25, 1, 1))
    assert judge(measure(crop_retina(retina(), 448)))[0] > CLEAR
    score, fault = judge(measure(crop_retina(burnt, 448)))
    assert UNREADABLE < score < CLEAR and fault == "washed_out"
