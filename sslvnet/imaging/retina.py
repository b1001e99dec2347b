"""Find the retina, black out everything around it, and stretch it to a square."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from sslvnet.imaging.decode import decode

_SEARCH_SIDE = 256
_THIN_MARKS = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))


@dataclass(frozen=True)
class Retina:
    pixels: np.ndarray
    """(size, size, 3) uint8 RGB."""
    width: int
    height: int
    """Of the field, in decoded pixels."""
    tags: dict[str, str] = field(default_factory=dict)
    """What the file states; see `read_tags`."""

    @property
    def aspect(self) -> float:
        return self.width / self.height


def load_retina(data: bytes, name: str, size: int) -> Retina:
    """The model's input for one file. Raises `NotScored`."""
    decoded = decode(data, name, size)
    retina = crop_retina(decoded.pixels, size)
    found = max(retina.width, retina.height)
    if decoded.reduced and found < 0.85 * size:
        # The retina fills little of the frame, so the reduced scale lost detail.
        decoded = decode(data, name, min(decoded.pixels.shape[:2]) * size // found)
        retina = crop_retina(decoded.pixels, size)
    return Retina(retina.pixels, retina.width, retina.height, decoded.tags)


def crop_retina(pixels: np.ndarray, size: int) -> Retina:
    height, width = pixels.shape[:2]
    outline = _find_outline(pixels)
    if outline is None:
        return Retina(resize(pixels, size, size), width, height)
    left, top = np.maximum(outline.min(axis=0).round(), 0).astype(int)
    right, bottom = np.minimum(outline.max(axis=0).round(), (width, height)).astype(int)
    square = resize(pixels[top:bottom, left:right], size, size)
    corners = (outline - (left, top)) * (size / (right - left), size / (bottom - top)) - 0.5
    mask = np.zeros((size, size), np.uint8)
    cv2.fillConvexPoly(mask, (corners * 16).astype(np.int32), 255, shift=4)
    return Retina(cv2.copyTo(square, mask), int(right - left), int(bottom - top))


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize without aliasing. Halving first is several times faster than one area pass."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
        even = pixels[: 2 * rows, : 2 * columns]
        pixels = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
    shrinking = pixels.shape[1] * pixels.shape[0] >= width * height
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)


def _find_outline(pixels: np.ndarray) -> np.ndarray | None:
    """The convex hull of the largest solid thing that differs from the surround."""
    height, width = pixels.shape[:2]
    scale = _SEARCH_SIDE / max(min(height, width), max(height, width) / 4)
    shape = (max(round(width * scale), 8), max(round(height * scale), 8))
    small = cv2.resize(pixels, shape, interpolation=cv2.INTER_LINEAR)
    red, green, blue = cv2.split(cv2.absdiff(small, np.full_like(small, _surround(small))))
    contrast = cv2.max(cv2.max(red, green), blue)
    level = np.clip(0.07 * np.percentile(contrast[::4, ::4], 90), 3, 12)
    solid = cv2.morphologyEx((contrast > level).view(np.uint8), cv2.MORPH_OPEN, _THIN_MARKS)
    contours, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 0.02 * solid.size:
        return None
    hull = cv2.convexHull(largest)[:, 0] + 0.5
    return hull * (width / shape[0], height / shape[1])


def _surround(small: np.ndarray) -> int:
    """The grey level that the corners share: black as a rule, white in some exports."""
    corners = [small[rows, columns] for rows in _EDGES for columns in _EDGES]
    colours = np.median(np.reshape(corners, (4, -1, 3)), axis=1)
    level = np.median(colours)
    agreeing = (np.abs(colours - level).max(axis=1) <= 6).sum()
    return int(level) if agreeing >= 3 else 0


_EDGES = (slice(1, 5), slice(-5, -1))
