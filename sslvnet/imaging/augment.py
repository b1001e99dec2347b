"""Random views of a retina that mimic other cameras, fields of view and compression."""

import cv2
import numpy as np
import simplejpeg

_LUMA = np.array([0.299, 0.587, 0.114])


def augment(
    pixels: np.ndarray, rng: np.random.Generator, *, upright: bool = False, strength: float = 1.0
) -> np.ndarray:
    """A new (S, S, 3) uint8 view. `upright` keeps top and bottom, for tasks that ask about them.

    `strength` scales the changes of colour and the noise.
    """
    return view_of(pixels, rng, upright=upright, strength=strength)[0]


def view_of(
    pixels: np.ndarray, rng: np.random.Generator, *, upright: bool = False, strength: float = 1.0
) -> tuple[np.ndarray, bool]:
    """As `augment`, and whether left and right have changed places."""
    view = _texture(_colour(pixels, rng, strength), rng, strength)
    inside = cv2.compare(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.zeros(1), cv2.CMP_GT)
    return _move(cv2.copyTo(view, inside), rng, upright)


def crisper(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The vivid detail of a high-resolution camera that sharpens its own pictures."""
    gain = rng.uniform(0.5, 2.5)
    smooth = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(1, 6))
    return cv2.addWeighted(pixels, 1 + gain, smooth, -gain, 0)


def resaved(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same picture after another export: resampled a fraction of a pixel away, and often JPEG."""
    side = len(pixels)
    zoom = np.exp(rng.uniform(-0.006, 0.006, 2))
    shift = (1 - zoom) * side / 2 + rng.uniform(-1, 1, 2)
    moved = cv2.warpAffine(pixels, np.column_stack([np.diag(zoom), shift]), (side, side))
    if rng.random() < 0.5:
        return moved
    return cv2.copyTo(_jpeg(moved, int(rng.integers(85, 98))), moved.max(axis=2))


def _jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    return simplejpeg.decode_jpeg(simplejpeg.encode_jpeg(pixels, quality, "RGB", "420"))


def _move(pixels: np.ndarray, rng: np.random.Generator, upright: bool) -> tuple[np.ndarray, bool]:
    side = pixels.shape[0]
    angle = np.radians(rng.uniform(-1, 1) * (10 if upright else 30))
    flips = np.array([rng.choice((-1, 1)), 1 if upright else rng.choice((-1, 1))])
    zoom = np.exp(rng.uniform(-0.1, 0.15) + rng.uniform(-0.07, 0.07, 2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * (flips * zoom)
    centre = np.full(2, (side - 1) / 2)
    shift = centre - linear @ centre + rng.uniform(-0.03, 0.03, 2) * side
    # Cubic keeps the view as sharp as the unmoved pixels that screening sees.
    method = cv2.INTER_CUBIC if rng.random() < 0.6 else cv2.INTER_LINEAR
    moved = cv2.warpAffine(pixels, np.column_stack([linear, shift]), (side, side), flags=method)
    return moved, bool(flips[0] < 0)


def _colour(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    saturation = np.exp(strength * rng.uniform(-0.3, 0.25))
    mixed = cv2.transform(pixels, saturation * np.eye(3) + (1 - saturation) * _LUMA)
    gain = np.exp(strength * (rng.uniform(-0.25, 0.2) + rng.uniform(-0.12, 0.12, 3)))
    gamma = np.exp(strength * (rng.uniform(-0.25, 0.3) + rng.uniform(-0.06, 0.06, 3)))
    levels = np.linspace(0, 1, 256)[:, None]
    curve = 255 * gain * 0.4 * (levels / 0.4) ** gamma
    return cv2.LUT(mixed, curve.clip(0, 255).round().astype(np.uint8)[None])


def _texture(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    if rng.random() < 0.6:
        soften = rng.uniform(-0.9, 0.9)
        blurred = cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.6, 1.2))
        pixels = cv2.addWeighted(pixels, 1 - soften, blurred, soften, 0)
    if rng.random() < 0.3:
        grain = rng.integers(0, 256, pixels.shape, np.uint8)
        level = strength * rng.uniform(0.005, 0.03)
        pixels = cv2.addWeighted(pixels, 1, grain, level, -127.5 * level)
    if rng.random() < 0.2 * strength:
        pixels = _jpeg(pixels, int(rng.integers(65, 96)))
    return pixels
