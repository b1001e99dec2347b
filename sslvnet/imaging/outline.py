"""Where the retina lies in a picture, and whether a second one lies beside it."""

from typing import NamedTuple

import cv2
import numpy as np

_SEARCH_SIDE = 256
_THIN_MARKS = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
_EDGES = (slice(1, 5), slice(-5, -1))
_DIAGONALS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) / np.sqrt(2)


class Outline(NamedTuple):
    field: np.ndarray
    """The convex hull of the largest solid thing that differs from the surround, as (x, y)."""
    second: np.ndarray | None
    """The hull round a second eye."""


def find_outline(pixels: np.ndarray) -> Outline | None:
    height, width = pixels.shape[:2]
    scale = _SEARCH_SIDE / max(min(height, width), max(height, width) / 4)
    shape = (max(round(width * scale), 8), max(round(height * scale), 8))
    small = cv2.resize(pixels, shape, interpolation=cv2.INTER_LINEAR)
    red, green, blue = cv2.split(cv2.absdiff(small, np.full_like(small, _surround(small))))
    contrast = cv2.max(cv2.max(red, green), blue)
    # A picture that is searched at nearly its own size keeps its faint rim.
    level = np.clip(0.07 * np.percentile(contrast[::4, ::4], 90), 3, 12 if scale > 0.7 else None)
    solid = cv2.morphologyEx((contrast > level).view(np.uint8), cv2.MORPH_OPEN, _THIN_MARKS)
    contours, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    things = sorted(contours, key=cv2.contourArea, reverse=True)
    if not things or not _is_field(small, things[0]):
        return None

    def hull(contour: np.ndarray) -> np.ndarray:
        return (cv2.convexHull(contour)[:, 0] + 0.5) * (width / shape[0], height / shape[1])

    second = _second_eye(small, things)
    return Outline(hull(things[0]), None if second is None else hull(second))


def field_box(hull: np.ndarray, pixels: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, right and bottom."""
    left, top = np.maximum(hull.min(axis=0).round(), 0)
    right, bottom = np.minimum(hull.max(axis=0).round(), pixels.shape[1::-1])
    return int(left), int(top), int(right), int(bottom)


def masked(crop: np.ndarray, box: tuple[int, int, int, int], hulls: list[np.ndarray]) -> np.ndarray:
    """Black outside `hulls`. `crop` shows `box`, at any size."""
    (height, width), (left, top, right, bottom) = crop.shape[:2], box
    mask = np.zeros((height, width), np.uint8)
    for hull in hulls:
        corners = (hull - (left, top)) * (width / (right - left), height / (bottom - top)) - 0.5
        cv2.fillConvexPoly(mask, (corners * 16).astype(np.int32), (255,), shift=4)
    return cv2.copyTo(crop, mask)


def _surround(small: np.ndarray) -> int:
    """The grey level that the corners share: black as a rule, white in some exports."""
    corners = [small[rows, columns] for rows in _EDGES for columns in _EDGES]
    colours = np.median(np.reshape(corners, (4, -1, 3)), axis=1)
    level = np.median(colours)
    agreeing = (np.abs(colours - level).max(axis=1) <= 6).sum()
    return int(level) if agreeing >= 3 else 0


def _is_field(small: np.ndarray, thing: np.ndarray) -> bool:
    """A speck counts only if it looks like a retina."""
    share = cv2.contourArea(thing) / (small.size / 3)
    if not 0.003 < share < 0.02:
        return share >= 0.02
    (x, y), radius = cv2.minEnclosingCircle(thing)
    is_round = cv2.contourArea(thing) > 0.7 * np.pi * radius**2
    return is_round and _is_warm(small, (int(x), int(y)), radius)


def _second_eye(small: np.ndarray, things: list[np.ndarray]) -> np.ndarray | None:
    """The contour that holds a second disc, apart from the largest or joined to it by a waist."""
    area = cv2.contourArea(things[0])
    things = [thing for thing in things if cv2.contourArea(thing) > 0.06 * area]
    if len(things) == 1 and area > 0.985 * cv2.contourArea(cv2.convexHull(things[0])):
        return None
    solid = np.zeros((small.shape[0] + 2, small.shape[1] + 2), np.uint8)
    cv2.drawContours(solid, things, -1, (1,), cv2.FILLED, offset=(1, 1))
    _cut_at_waist(solid)
    _cut_at_waist(solid.T)
    # Each point's room is the radius of the largest disc that fits round it.
    room = cv2.distanceTransform(solid, cv2.DIST_L2, 5)[1:-1, 1:-1]
    discs = _two_discs(room)
    if discs is None:
        return None
    warm = [_is_warm(small, *disc) for disc in discs]
    # A label is neither warm nor round. A dense cataract may be grey, but is round.
    if not any(warm) or not all(w or _is_round(room, *d) for w, d in zip(warm, discs, strict=True)):
        return None
    holders = [t for t in things if max(cv2.pointPolygonTest(t, c, False) for c, _ in discs) >= 0]
    return holders[-1]


def _cut_at_waist(solid: np.ndarray) -> None:
    """Clear the row where both sides are notched, as between two clipped fields that touch."""
    filled = solid.any(axis=1)
    notches = []
    for side in (solid, solid[:, ::-1]):
        reach = np.where(filled, solid.shape[1] - side.argmax(axis=1), 0)
        above, below = np.maximum.accumulate(reach), np.maximum.accumulate(reach[::-1])[::-1]
        notches.append(np.minimum(above, below) - reach)
    depth = np.minimum(*notches)
    if depth.max() > 0.04 * solid.sum(axis=1).max():
        solid[depth.argmax()] = 0


def _two_discs(room: np.ndarray) -> list[tuple[tuple[int, ...], float]] | None:
    """Wear the shape away until it falls in two. Gives each part's centre and radius."""
    largest = float(room.max())
    for worn in np.array([0.2, 0.3, 0.45, 0.6, 0.75]) * largest:
        count, parts = cv2.connectedComponents((room > worn).view(np.uint8))
        peaks = (cv2.minMaxLoc(room, (parts == part).view(np.uint8)) for part in range(1, count))
        discs = [(tuple(at), radius) for _, radius, _, at in peaks]
        discs = [disc for disc in discs if disc[1] > max(0.28 * largest, 1.15 * worn)]
        if len(discs) > 1:
            return sorted(discs, key=lambda disc: -disc[1])[:2]
    return None


def _is_warm(small: np.ndarray, centre: tuple[int, ...], radius: float) -> bool:
    (x, y), half = centre, int(radius / 2)
    red, _, blue, _ = cv2.mean(small[y - half : y + half + 1, x - half : x + half + 1])
    return red > 1.15 * blue + 2


def _is_round(room: np.ndarray, centre: tuple[int, ...], radius: float) -> bool:
    """Whether it leaves most corners of its square empty."""
    corners = np.clip(centre + 1.25 * radius * _DIAGONALS, 0, np.array(room.shape[::-1]) - 1)
    x, y = corners.astype(int).T
    return bool((room[y, x] > 0).sum() <= 1)
