"""Stored samples to three 8-bit channels, a band of rows at a time so that no copy is large."""

from collections.abc import Callable

import cv2
import numpy as np

_BAND_PIXELS = 2**21
_WHITES = (1, 255, 1023, 4095, 16383)


def in_bands(stored: np.ndarray, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    rows = max(_BAND_PIXELS // stored.shape[1], 1)
    first = convert(stored[:rows])
    if rows >= len(stored):
        return first
    whole = np.empty((len(stored), *first.shape[1:]), first.dtype)
    whole[:rows] = first
    for top in range(rows, len(stored), rows):
        whole[top : top + rows] = convert(stored[top : top + rows])
    return whole


def to_rgb8(stored: np.ndarray) -> np.ndarray:
    """The channels stay in the order given. Transparency becomes black."""
    if stored.ndim == 2:
        return cv2.cvtColor(_scaled(stored, _white(stored)), cv2.COLOR_GRAY2RGB)
    white = _white(stored[..., :3])
    if stored.shape[2] == 3:
        return _scaled(stored, white)
    # Some writers leave an unused alpha channel at zero.
    opaque = _white(stored[..., 3]) if stored[..., 3].any() else None

    def flatten(band: np.ndarray) -> np.ndarray:
        pixels = _scaled(cv2.cvtColor(band, cv2.COLOR_RGBA2RGB), white)
        if opaque is None:
            return pixels
        opacity = cv2.cvtColor(_scaled(cv2.extractChannel(band, 3), opaque), cv2.COLOR_GRAY2RGB)
        return cv2.multiply(pixels, opacity, scale=1 / 255)

    return in_bands(stored, flatten)


def _scaled(values: np.ndarray, white: int) -> np.ndarray:
    return values if values.dtype == np.uint8 else cv2.convertScaleAbs(values, alpha=255 / white)


def _white(values: np.ndarray) -> int:
    """Cameras put 10, 12 or 14 bits in 16-bit files without saying so."""
    if values.dtype == np.uint8:
        return 255
    peak = values.max()
    if values.dtype == np.uint16:
        # Widened 8-bit values show their scale, however dark the picture is.
        common = int(np.gcd.reduce(values[::7, ::7], axis=None))
        if common in (4, 16, 64, 256, 257) and peak <= 255 * common:
            return 255 * common
    return next((white for white in _WHITES if peak <= white), 65535)
