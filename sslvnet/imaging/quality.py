"""Measures of whether a cropped photograph can be read. None of them needs the model."""

from typing import NamedTuple

import cv2
import numpy as np

from sslvnet.imaging.retina import Retina, resize

_SIDE = 224
_CELLS = 8
_RIM = np.ones((9, 9), np.uint8)
_CENTRE = np.hypot(*np.mgrid[-3.5:4, -3.5:4]) < 3.3


class Measures(NamedTuple):
    colour: float
    """How far the pixels are from grey, 0..1."""
    brightness: float
    """The median of the brightest channel, 0..255."""
    glare: float
    """The share of the field whose green channel, which carries the detail, is near white."""
    clipped: float
    """The share of the field with a channel at its ceiling, as a rule the red one."""
    detail: float
    """Fine contrast, as a percentage of the green level."""
    sharpness: float
    """Fine contrast over coarse contrast."""
    coverage: float
    """The share of the field's centre that shows something."""
    roundness: float
    """1 for a whole field, less for one that is cut or lopsided."""


UNREADABLE, CLEAR = 0.25, 0.5
"""A quality score under the first is ungradable. Under the second, an eye is never cleared."""

# For each fault: its measure, and that measure's value at scores of 0, UNREADABLE, CLEAR and 1.
_FAULTS = (
    ("too_dark", "brightness", (0, 38, 58, 110)),
    ("washed_out", "glare", (1, 0.35, 0.1, 0)),
    ("washed_out", "clipped", (3, 2, 0.25, 0)),
    ("washed_out", "colour", (0, 0.14, 0.25, 0.45)),
    ("covered", "roundness", (0.3, 0.72, 0.88, 0.98)),
    ("covered", "coverage", (0.3, 0.72, 0.85, 1)),
    ("blurred", "detail", (0, 0.19, 0.36, 1)),
    ("blurred", "sharpness", (0.5, 0.8, 1.04, 1.3)),
)
GREY = 0.05


def judge(measures: Measures) -> tuple[float, str]:
    """A quality score in 0..1, and the worst fault."""
    scores = []
    for fault, name, marks in _FAULTS:
        sign = 1 if marks[0] < marks[-1] else -1
        score = np.interp(
            sign * getattr(measures, name), np.multiply(sign, marks), (0, UNREADABLE, CLEAR, 1)
        )
        scores.append((float(score), fault))
    # Darkness, glare and cover all lower the detail too, so the first fatal fault is the cause.
    fault = next((fault for score, fault in scores if score < UNREADABLE), min(scores)[1])
    return min(scores)[0], fault


def measure(retina: Retina) -> Measures:
    pixels = resize(retina.pixels, _SIDE, _SIDE)
    red, green, blue = cv2.split(pixels)
    top, bottom = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    field = top > 0
    inside = cv2.erode(field.view(np.uint8), _RIM, borderValue=(0,))
    sampled = inside[::3, ::3] > 0
    if sampled.sum() < 100:
        return Measures(0, 0, 0, 0, 0, 0, 0, 0)
    levels = top[::3, ::3][sampled].astype(np.float32)
    greens = green[::3, ::3][sampled]

    fine = cv2.GaussianBlur(green.astype(np.float32), (3, 3), 0.7)
    middle = cv2.GaussianBlur(fine, (7, 7), 1.5)
    coarse = cv2.blur(middle, (7, 7))
    # The second difference cancels smooth shading and leaves vessels.
    ridges = _cell_means(cv2.absdiff(fine, middle), inside)
    blobs = _cell_means(cv2.absdiff(middle, coarse), inside)
    light, peak = _cell_means(fine, inside), _cell_means(top.astype(np.float32), inside)
    contrast = 100 * ridges / (light + 20)
    typical = np.percentile(contrast, 75)
    showing = (contrast > 0.25 * typical) & (peak > 0.25 * np.percentile(peak, 75)) & (light < 240)

    symmetry = (field & field[::-1, ::-1]).sum() / field.sum()
    squareness = min(1.5 / max(retina.aspect, 1 / retina.aspect), 1.15 * retina.aspect, 1)
    return Measures(
        colour=float(np.median((levels - bottom[::3, ::3][sampled]) / (levels + 8))),
        brightness=float(np.median(levels)),
        glare=float((greens > 215).mean()),
        clipped=float((levels >= 253).mean()),
        detail=float(np.median(contrast)),
        sharpness=float(np.median(ridges / (blobs + 0.05))),
        coverage=float(showing.mean()),
        roundness=float(symmetry * squareness),
    )


def _cell_means(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The mean inside the field, for each central cell of a coarse grid."""
    mask = inside.astype(np.float32)
    total, area = (
        cv2.resize(v, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA) for v in (values * mask, mask)
    )
    return (total / np.maximum(area, 0.2))[_CENTRE]
