"""Measures of whether a cropped photograph can be read. None of them needs the model."""

from typing import NamedTuple

import cv2
import numpy as np

from sslvnet.imaging.retina import Retina, resize
from sslvnet.imaging.rules import BLUE, CLEAR, FAULTS, GREY, LEAST_FIELD, UNREADABLE

_SIDE = 224
_CELLS = 8
_NAMES = np.array([fault for fault, _, _ in FAULTS])
_VIEWS = (None, "two_eyes", "wide_field", "montage")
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
    field: float = LEAST_FIELD
    """The field's shorter side, in the file's pixels."""
    blueness: float = -1
    """Blue less red, over the brightest channel: -1..1, and below 0 in a retina."""
    surround: float = 1
    """The share of the square's corners that is black."""
    view: float = 0
    """A place in `_VIEWS`."""


def judge(measures: Measures) -> tuple[float, str]:
    """A quality score in 0..1, and the worst fault."""
    scores, faults = judge_all(np.array([measures]))
    return float(scores[0]), str(faults[0])


def judge_all(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `judge`, for an array with a row of `Measures` a picture."""
    measured = dict(zip(Measures._fields, table.T, strict=True))
    scores = np.empty((len(FAULTS), len(table)))
    for row, (_, name, marks) in zip(scores, FAULTS, strict=True):
        sign = 1 if marks[0] < marks[-1] else -1
        row[:] = np.interp(
            sign * measured[name], np.multiply(sign, marks), (0, UNREADABLE, CLEAR, 1)
        )
    # Darkness, glare and cover all lower the detail too, so the first fatal fault is the cause.
    fatal = scores < UNREADABLE
    worst = _NAMES[np.where(fatal.any(axis=0), fatal.argmax(axis=0), scores.argmin(axis=0))]
    # In the dark, or under a lid, neither the field's colour nor its size can be seen.
    seen = ~(fatal.any(axis=0) & ((worst == "too_dark") | (worst == "covered")))
    blue = seen & (measured["blueness"] > BLUE)
    small = seen & (measured["field"] < LEAST_FIELD) & (measured["colour"] >= GREY)
    misleading = {view: measured["view"] == place for place, view in enumerate(_VIEWS) if view}
    # With no round field, a blue picture is a sky and a small one a logo.
    framed = measured["surround"] > 0.5
    misleading |= {"swapped_colours": blue & framed, "small_field": small & framed}
    misleading["not_fundus"] = blue | small
    faults = np.select(list(misleading.values()), list(misleading), worst)
    return np.where(faults == worst, scores.min(axis=0), 0), faults


def measure(retina: Retina) -> Measures:
    pixels = resize(retina.pixels, _SIDE, _SIDE)
    red, green, blue = cv2.split(pixels)
    top, bottom = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    field = top > 0
    inside = cv2.erode(field.view(np.uint8), _RIM, borderValue=(0,))
    sampled = inside[::3, ::3] > 0
    view = _VIEWS.index(retina.view)
    if sampled.sum() < 100:
        return Measures(0, 0, 0, 0, 0, 0, 0, 0, view=view)
    levels = top[::3, ::3][sampled].astype(np.float32)
    reds, greens = red[::3, ::3][sampled].astype(np.float32), green[::3, ::3][sampled]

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
        field=min(retina.width, retina.height),
        blueness=float(np.mean((blue[::3, ::3][sampled] - reds) / (levels + 8))),
        surround=1 - float(field[3 :: _SIDE - 7, 3 :: _SIDE - 7].mean()),
        view=view,
    )


def _cell_means(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The mean inside the field, for each central cell of a coarse grid."""
    mask = inside.astype(np.float32)
    total, area = (
        cv2.resize(v, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA) for v in (values * mask, mask)
    )
    return (total / np.maximum(area, 0.2))[_CENTRE]
