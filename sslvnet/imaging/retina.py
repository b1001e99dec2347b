"""Find the retina, black out everything around it, and stretch it to a square."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from sslvnet.imaging import picture as pictures
from sslvnet.imaging.decode import decode, explained
from sslvnet.imaging.formats import Decoded
from sslvnet.imaging.outline import Outline, field_box, find_outline, masked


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
        decoded = decode(data, name, size)
        outline = find_outline(decoded.pixels)
        if decoded.reduced and (found := _extent(decoded, outline)) < 0.85 * size:
            # The retina fills little of the frame, so the reduced scale lost detail.
            decoded = decode(data, name, min(decoded.pixels.shape[:2]) * size // found)
            outline = find_outline(decoded.pixels)
        retina = _crop(decoded.pixels, outline, size)
        jpeg, place = _picture(data, name, decoded, outline) if picture else (b"", ())
    return replace(
        retina,
        width=retina.width * decoded.shrink,
        height=retina.height * decoded.shrink,
        tags=decoded.tags,
        view=decoded.view or retina.view,
        picture=jpeg,
        place=tuple(place),
    )


def crop_retina(pixels: np.ndarray, size: int) -> Retina:
    return _crop(pixels, find_outline(pixels), size)


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize without aliasing. Halving first is several times faster than one area pass."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = pictures.halved(pixels)
    shrinking = pixels.shape[1] * pixels.shape[0] >= width * height
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)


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
    data: bytes, name: str, decoded: Decoded, outline: Outline | None
) -> tuple[bytes, pictures.Place]:
    if copy := pictures.copied(decoded, outline):
        return copy
    pixels, found = decoded.pixels, _extent(decoded, outline)
    if decoded.reduced and found < pictures.SIDE:
        pixels = decode(data, name, -(-min(pixels.shape[:2]) * (pictures.SIDE + 2) // found)).pixels
    return pictures.encoded(pixels, outline, round(len(pixels) / len(decoded.pixels)))
