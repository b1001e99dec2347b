"""The photograph that graders see: large, with no metadata, and nothing but black round the retina."""

from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from sslvnet.imaging.formats import Decoded
from sslvnet.imaging.jpeg import bare_scan
from sslvnet.imaging.outline import Outline, field_box, masked

SIDE = 1024
"""The least width of the field, where the file has that many pixels."""
_MAX_COPIED_BYTES = 4 * 2**20
_BLACK = 16
_RIM = 0.012


class Place(NamedTuple):
    """The field's box in a picture, and that picture's size."""

    left: int
    top: int
    width: int
    height: int
    picture_width: int
    picture_height: int


def copied(decoded: Decoded, outline: Outline | None) -> tuple[bytes, Place] | None:
    """The camera's own JPEG scan, if it shows the retina alone. Encoding one costs 20 times more."""
    if outline is None or not 0 < len(decoded.jpeg) <= _MAX_COPIED_BYTES:
        return None
    height, width = decoded.pixels.shape[:2]
    left, top, right, bottom = field_box(outline.field, decoded.pixels)
    if 3 * (right - left) * (bottom - top) < width * height:
        return None
    field = np.zeros((height, width), np.uint8)
    hull = outline.field.astype(np.int32)
    cv2.fillConvexPoly(field, hull, (255,))
    cv2.polylines(field, [hull], True, (255,), max(int(2 * _RIM * min(height, width)), 2))
    if cv2.norm(decoded.pixels, cv2.NORM_INF, cv2.bitwise_not(field)) > _BLACK:
        return None
    if (scan := bare_scan(decoded.jpeg)) is None:
        return None
    return scan, Place(left, top, right - left, bottom - top, width, height)


def encoded(pixels: np.ndarray, outline: Outline | None, scale: int) -> tuple[bytes, Place]:
    """Cropped and masked. `pixels` are `scale` times as wide as those that `outline` was found in."""
    height, width = pixels.shape[:2]
    if outline is None:
        # A dark frame shows no field, yet may have a name in its corner.
        radius = min(height, width) // 2
        hulls = [
            np.array(cv2.ellipse2Poly((width // 2, height // 2), (radius, radius), 0, 0, 360, 3))
        ]
        box = (0, 0, width, height)
    else:
        hulls = [hull * scale for hull in outline if hull is not None]
        box = field_box(np.concatenate(hulls), pixels)
    left, top, right, bottom = box
    crop, wanted = (
        pixels[top:bottom, left:right],
        SIDE if outline is None or outline.second is None else 2 * SIDE,
    )
    while max(crop.shape) >= 2 * wanted and min(crop.shape[:2]) >= 2:
        crop = halved(crop)
    # Resampling is worth its time only where it saves the encoder more.
    if (share := wanted / max(crop.shape)) < 0.75:
        crop = cv2.resize(crop, [max(round(share * side), 1) for side in crop.shape[1::-1]])
    height, width = crop.shape[:2]
    jpeg = simplejpeg.encode_jpeg(masked(crop, box, hulls), 85, "RGB", "420")
    return jpeg, Place(0, 0, width, height, width, height)


def halved(pixels: np.ndarray) -> np.ndarray:
    rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
    even = pixels[: 2 * rows, : 2 * columns]
    return cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
