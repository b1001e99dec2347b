"""Pictures for people: the retina, and a heat map laid over it."""

from collections.abc import Sequence

import cv2
import numpy as np
import simplejpeg

_HEAT = np.arange(256, dtype=np.uint8)
_OPACITY = 0.55 * np.clip((_HEAT / 255 - 0.15) / 0.45, 0, 1)[:, None]
# Blue to yellow, which stands out from a red retina and reads without colour vision.
_TINT = (cv2.applyColorMap(_HEAT[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1] * _OPACITY).astype(
    np.uint8
)
_KEPT = (255 * (1 - _OPACITY)).astype(np.uint8).repeat(3, axis=1)


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """`heat` is a coarse map in 0..1. Cold parts, and the black surround, stay as they are."""
    size = pixels.shape[1], pixels.shape[0]
    level = cv2.resize((heat * 255).astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)
    level = cv2.copyTo(level, cv2.extractChannel(pixels, 0))
    kept, tint = (cv2.applyColorMap(level, table[:, None]) for table in (_KEPT, _TINT))
    return cv2.add(cv2.multiply(pixels, kept, scale=1 / 255), tint)


def to_jpeg(pixels: np.ndarray, aspect: float = 1.0) -> bytes:
    """Undoes the stretch to a square, given the field's width over its height."""
    if abs(aspect - 1) > 0.03:
        side = pixels.shape[0]
        width, height = side * min(aspect, 1), side / max(aspect, 1)
        pixels = cv2.resize(pixels, (max(round(width), 1), max(round(height), 1)))
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 85, "RGB", "420")


def overlay_jpeg(pixels: np.ndarray, heat: np.ndarray, place: Sequence[int]) -> bytes:
    """Framed as the graders' picture is, so that a viewer can lay one on the other."""
    scale = len(pixels) / max(place[2:4])
    left, top, width, height, frame_width, frame_height = (round(scale * n) for n in place)
    field = cv2.resize(overlay(pixels, heat), (max(width, 1), max(height, 1)))
    right, bottom = max(frame_width - left - width, 0), max(frame_height - top - height, 0)
    return to_jpeg(cv2.copyMakeBorder(field, top, bottom, left, right, cv2.BORDER_CONSTANT))
