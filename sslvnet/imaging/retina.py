"""Find the retina, black out everything around it, and stretch it to a square."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from sslvnet.imaging import picture as pictures
from sslvnet.imaging.decode import decode, explained
from sslvnet.imaging.formats import Decoded
from sslvnet.imaging.outline import Outline, field_box, find_outline, masked

Source = Callable[[int], Decoded]
"""One picture, whole or reduced as far as a given short side."""


@dataclass(frozen=True)
class Retina:
    pixels: np.ndarray
    """(size, size, 3) uint8 RGB."""
    width: int
    height: int
    """Of the field, in the file's pixels."""
    tags: dict[str, str] = field(default_factory=dict)
    """What the file states; see `read_tags`."""
    view: str | None = None
    """`two_eyes`, `wide_field` or `montage`, when it is not one ordinary field."""
    picture: bytes = b""
    """The JPEG for graders, if it was asked for."""
    place: tuple[int, ...] = ()
    """Where `pixels` lie in `picture`; see `Place`."""

    @property
    def aspect(self) -> float:
        return self.width / self.height


def load_retina(data: bytes, name: str, size: int, picture: bool = False) -> Retina:
    """The model's input for one file. Raises `NotScored`."""
    with explained(data):
        first = decode(data, name, size)

        def source(min_side: int) -> Decoded:
            too_small = first.reduced and min(first.pixels.shape[:2]) < min_side
            return decode(data, name, min_side) if too_small else first

        return _retina(source, size, picture)


def crop_retina(pixels: np.ndarray, size: int) -> Retina:
    """As `load_retina`, for RGB pixels."""
    return _retina(lambda _: Decoded(pixels), size, False)


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize without aliasing. Halving first is several times faster than one area pass."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = pictures.halved(pixels)
    shrinking = pixels.shape[1] * pixels.shape[0] >= width * height
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)


def _retina(source: Source, size: int, picture: bool) -> Retina:
    decoded = _reduced(source, size)
    outline = find_outline(decoded.pixels)
    if decoded.reduced and (found := _extent(decoded, outline)) < 0.85 * size:
        # The retina fills little of the frame, so the reduced scale lost detail.
        decoded = _reduced(source, min(decoded.pixels.shape[:2]) * size // found)
        outline = find_outline(decoded.pixels)
    retina = _crop(decoded.pixels, outline, size)
    jpeg, place = _picture(source, decoded, outline) if picture else (b"", ())
    return replace(
        retina,
        width=retina.width * decoded.shrink,
        height=retina.height * decoded.shrink,
        tags=decoded.tags,
        view=decoded.view or retina.view,
        picture=jpeg,
        place=tuple(place),
    )


def _reduced(source: Source, min_side: int) -> Decoded:
    """Halved as a JPEG decoder halves, so that every format is cropped on the same grid.

    Half a pixel's shift can hide or show a microaneurysm.
    """
    decoded = source(min_side)
    pixels, shrink = decoded.pixels, decoded.shrink
    while min(pixels.shape[:2]) // 2 >= min_side:
        odd_row, odd_column = (side % 2 for side in pixels.shape[:2])
        half = pictures.halved(pixels)
        pixels = cv2.copyMakeBorder(half, 0, odd_row, 0, odd_column, cv2.BORDER_REPLICATE)
        shrink *= 2
    return replace(decoded, pixels=pixels, shrink=shrink)


def _crop(pixels: np.ndarray, outline: Outline | None, size: int) -> Retina:
    if outline is None:
        return Retina(resize(pixels, size, size), pixels.shape[1], pixels.shape[0])
    box = left, top, right, bottom = field_box(outline.field, pixels)
    square = masked(resize(pixels[top:bottom, left:right], size, size), box, [outline.field])
    view = None if outline.second is None else "two_eyes"
    return Retina(square, right - left, bottom - top, view=view)


def _extent(decoded: Decoded, outline: Outline | None) -> int:
    """The field's longer side, in decoded pixels."""
    if outline is None:
        return int(max(decoded.pixels.shape))
    left, top, right, bottom = field_box(outline.field, decoded.pixels)
    return max(right - left, bottom - top)


def _picture(
    source: Source, decoded: Decoded, outline: Outline | None
) -> tuple[bytes, pictures.Place]:
    if copy := pictures.copied(decoded, outline):
        return copy
    pixels, found = decoded.pixels, _extent(decoded, outline)
    if decoded.reduced and found < pictures.SIDE:
        min_side = -(-min(pixels.shape[:2]) * (pictures.SIDE + 2) // found)
        pixels = _reduced(source, min_side).pixels
    return pictures.encoded(pixels, outline, round(len(pixels) / len(decoded.pixels)))
