"""Made-up microaneurysms and dot haemorrhages, the first signs of diabetic retinopathy.

They are a few pixels wide, so a label for the whole eye says little about where to look. Painted on
healthy eyes, they teach the spot counter to see them.
"""

import cv2
import numpy as np

from sslvnet.model.outputs import GRADES, LABELS, NORMAL, RETINOPATHY

_CELL = 32
"""The side of a cell of the CNN's last map, in pixels."""
_REACH = 12
_PAINTED_SHARE = 0.25
_ROWS, _COLUMNS = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]


def painted_sample(
    sample: dict[str, np.ndarray], outputs: tuple[str, ...], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Paints some normal eyes. `spots` marks the cells that hold one, and is NaN if unknown."""
    normal = sample["targets"][NORMAL] == 1
    spots = np.full((len(sample["pixels"]) // _CELL,) * 2, 0 if normal else np.nan, np.float32)
    changes = {"spots": spots}
    if normal and rng.random() < _PAINTED_SHARE:
        changes["pixels"], places = _with_haemorrhages(sample["pixels"], rng)
        spots[tuple(places.T // _CELL)] = 1
        # How much a spot counts towards these is for real eyes to say.
        unknown = np.isin(outputs, (LABELS[NORMAL], LABELS[RETINOPATHY], *GRADES))
        for name in sample.keys() & {"targets", "taught"}:
            changes[name] = np.where(unknown, np.nan, sample[name])
    return sample | changes


def _with_haemorrhages(
    pixels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A copy of a cropped (S, S, 3) retina with dark red spots, and their rows and columns."""
    side = len(pixels)
    painted, places = pixels.copy(), []
    # Blood absorbs green most, and a spot is about as dark as the eye's own vessels.
    green = pixels[side // 4 : -side // 4, side // 4 : -side // 4, 1]
    vessels = np.percentile(cv2.medianBlur(green, 15) / (green + 1.0), 98) - 1
    absorption = np.clip(vessels, 0.1, 0.3) * np.array(
        [rng.uniform(0.15, 0.5), 1, rng.uniform(0.4, 0.9)]
    )
    for _ in range(rng.integers(2, 9)):
        distance, bearing = 0.4 * side * rng.random() ** 0.7, rng.uniform(0, 2 * np.pi)
        row, column = (side / 2 + distance * np.array([np.sin(bearing), np.cos(bearing)])).astype(
            int
        )
        patch = painted[row - _REACH : row + _REACH + 1, column - _REACH : column + _REACH + 1]
        depth = rng.uniform(0.9, 2.2) * _spot(rng, side / 448)[..., None] * absorption
        patch[:] = np.ceil(patch * np.exp(-depth) - 0.5)
        if pixels[row, column].any():
            places.append((row, column))
    return painted, np.array(places, int).reshape(-1, 2)


def _spot(rng: np.random.Generator, scale: float) -> np.ndarray:
    """A soft blob of height 1. Most are round and tiny; the larger are ragged."""
    radius = scale * (0.9 + 2.4 * rng.random() ** 3)
    lobes = []
    for _ in range(3):
        row, column = rng.normal(0, 0.15 * radius**2 / scale, 2) + rng.uniform(-0.4, 0.4, 2)
        squared = (_ROWS - row) ** 2 + (_COLUMNS - column) ** 2
        lobes.append(np.exp(-squared / (2 * (radius * rng.uniform(0.7, 1.1)) ** 2)))
    blob = np.sum(lobes, axis=0)
    return blob / blob.max()
