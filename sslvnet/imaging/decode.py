"""Any supported file to upright 8-bit RGB."""

import io
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

from sslvnet.imaging.formats import (
    HEAD_BYTES,
    NotScored,
    check_dimensions,
    failed,
    recognise,
    skipped,
)
from sslvnet.imaging.jpeg import decode_jpeg
from sslvnet.imaging.tags import read_tags

_ORIENTATION_TAG = 0x0112
# EXIF orientation: (transpose first, then cv2.flip's code).
_UPRIGHT = {
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray
    reduced: bool = False
    tags: dict[str, str] = field(default_factory=dict)


def decode(data: bytes, name: str, min_side: int) -> Decoded:
    """Raises `NotScored`. A JPEG may come back smaller, down to a short side of `min_side`."""
    kind = recognise(data[:HEAD_BYTES], name, len(data))
    try:
        return _decode_any(data, kind, min_side)
    except NotScored as problem:
        problem.tags = read_tags(data)
        raise


def _decode_any(data: bytes, kind: str, min_side: int) -> Decoded:
    try:
        if kind == "dicom":
            return _decode_dicom(data, min_side)
        return replace(_decode(data, kind, min_side), tags=read_tags(data))
    except NotScored:
        raise
    except Image.DecompressionBombError as error:
        raise failed("too_large", str(error)) from error
    except Image.UnidentifiedImageError as error:
        raise failed("corrupt", "the header cannot be read") from error
    # Parsers raise every kind of error on damaged bytes.
    except Exception as error:
        raise failed("corrupt", f"{type(error).__name__}: {error}"[:200]) from error


def _decode_dicom(data: bytes, min_side: int) -> Decoded:
    from sslvnet.imaging.dicom import read_dicom

    pixels, reduced, tags = read_dicom(data, min_side)
    return Decoded(_to_rgb8(pixels), reduced, tags)


def _decode(data: bytes, kind: str, min_side: int) -> Decoded:
    header = Image.open(io.BytesIO(data))
    width, height = header.size
    check_dimensions(width, height)
    if kind == "jpeg":
        pixels = decode_jpeg(data, width, height, min_side)
        return Decoded(_upright(pixels, header), reduced=pixels.shape[1] < width)
    if _has_more_frames(header):
        raise skipped("multi_frame")
    if isinstance(header, TiffImagePlugin.TiffImageFile):
        _check_strips(header, len(data))
    stored = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise failed("corrupt", f"the {kind} data is damaged or cut short")
    pixels = _to_rgb8(stored)
    pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    # OpenCV has already turned a TIFF.
    return Decoded(pixels if kind == "tiff" else _upright(pixels, header))


def _has_more_frames(header: ImageFile.ImageFile) -> bool:
    """A smaller second page of a TIFF is a thumbnail, not a frame."""
    if not getattr(header, "is_animated", False):
        return False
    if header.format != "TIFF":
        return True
    first = header.size
    header.seek(1)
    second = header.size
    header.seek(0)
    return second >= first


def _check_strips(header: TiffImagePlugin.TiffImageFile, size: int) -> None:
    tags = header.tag_v2
    offsets = tags.get(TiffImagePlugin.STRIPOFFSETS) or tags[TiffImagePlugin.TILEOFFSETS]
    counts = tags.get(TiffImagePlugin.STRIPBYTECOUNTS) or tags[TiffImagePlugin.TILEBYTECOUNTS]
    if max(map(sum, zip(offsets, counts, strict=True))) > size:
        raise failed("truncated", "the last strips are missing")


def _to_rgb8(pixels: np.ndarray) -> np.ndarray:
    """Three 8-bit channels, in the order given. Transparency becomes black."""
    alpha = None
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        pixels, alpha = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), cv2.extractChannel(pixels, 3)
    pixels = _to_8_bits(pixels)
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    # Some writers leave an unused alpha channel at zero.
    if alpha is not None and alpha.any():
        opacity = cv2.cvtColor(_to_8_bits(alpha), cv2.COLOR_GRAY2RGB)
        pixels = cv2.multiply(pixels, opacity, scale=1 / 255)
    return pixels


def _to_8_bits(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    # Cameras put 12-bit values in 16-bit files without saying so.
    peak = values.max()
    white = next((white for white in (1, 255, 4095) if peak <= white), 65535)
    return cv2.convertScaleAbs(values, alpha=255 / white)


def _upright(pixels: np.ndarray, header: ImageFile.ImageFile) -> np.ndarray:
    # `header.getexif()` would decode a whole PNG to look for late chunks.
    exif = Image.Exif()
    try:
        exif.load(header.info.get("exif", b""))
    except (SyntaxError, ValueError, OSError):
        return pixels
    transpose, flip = _UPRIGHT.get(exif.get(_ORIENTATION_TAG, 1), (False, None))
    if transpose:
        pixels = cv2.transpose(pixels)
    return pixels if flip is None else cv2.flip(pixels, flip)
