"""Any supported file to upright 8-bit RGB."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

from sslvnet.imaging import png
from sslvnet.imaging.depth import to_rgb8
from sslvnet.imaging.formats import (
    HEAD_BYTES,
    Decoded,
    NotScored,
    check_dimensions,
    failed,
    recognise,
    skipped,
)
from sslvnet.imaging.jpeg import decode_jpeg
from sslvnet.imaging.memory import held_for, is_out_of_memory, reserve
from sslvnet.imaging.tags import read_tags

_LARGE_PNG_BYTES = 500_000_000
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


def decode(data: bytes, name: str, min_side: int) -> Decoded:
    """Raises `NotScored`. A JPEG may come back smaller, down to a short side of `min_side`."""
    kind = recognise(data[:HEAD_BYTES], name, len(data))
    with explained(data):
        try:
            if kind == "dicom":
                from sslvnet.imaging.dicom import read_dicom

                return read_dicom(data, min_side)
            return replace(_decode(data, kind, min_side), tags=read_tags(data))
        except Image.DecompressionBombError as error:
            raise failed("too_large", str(error)) from error
        except Image.UnidentifiedImageError as error:
            raise failed("corrupt", "the header cannot be read") from error
        # Parsers raise every kind of error on damaged bytes.
        except Exception as error:
            if isinstance(error, NotScored) or is_out_of_memory(error):
                raise
            raise failed("corrupt", f"{type(error).__name__}: {error}"[:200]) from error


@contextmanager
def explained(data: bytes) -> Iterator[None]:
    """Give a refusal the file's tags, and make one of a lack of memory."""
    try:
        yield
    except NotScored as problem:
        problem.tags = problem.tags or read_tags(data)
        raise
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        refusal = failed("out_of_memory")
        refusal.tags = read_tags(data)
        raise refusal from error


def _decode(data: bytes, kind: str, min_side: int) -> Decoded:
    header = Image.open(io.BytesIO(data))
    check_dimensions(*header.size)
    if kind == "jpeg":
        stored, shrink, flawless = decode_jpeg(data, min_side, held_for(data))
        turn = _turn(header)
        return Decoded(_upright(stored, turn), shrink, data if flawless and not turn else b"")
    if _has_more_frames(header):
        raise skipped("multi_frame")
    if isinstance(header, TiffImagePlugin.TiffImageFile):
        _check_strips(header, len(data))
    # OpenCV turns a TIFF by itself.
    working, turn = _working_bytes(header, data), None if kind == "tiff" else _turn(header)
    # Pillow holds two empty canvases for a WebP.
    del header
    halve = kind == "png" and working > _LARGE_PNG_BYTES and png.has_plain_rows(data)
    reserve(held_for(data), working / 4 if halve else working)
    flat = np.frombuffer(data, np.uint8)
    pixels = png.decode_halved(data) if halve else cv2.imdecode(flat, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise failed("corrupt", f"the {kind} data is damaged or cut short")
    pixels = to_rgb8(pixels)
    pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return Decoded(_upright(pixels, turn), 1 + halve)


def _working_bytes(header: ImageFile.ImageFile, data: bytes) -> float:
    """OpenCV's picture, and beside it Python's copy, the codec's buffer or the 8-bit result."""
    channels = 4 if header.has_transparency_data or header.mode == "CMYK" else 3
    depth, buffer = 1.0, 4.0 * (header.format == "WEBP")
    if header.format == "PNG":
        depth = 1 + (data[24] == 16)
    if isinstance(header, TiffImagePlugin.TiffImageFile):
        tags = header.tag_v2
        depth = max(max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (8,))) / 8, 1)
        rows = tags.get(TiffImagePlugin.TILELENGTH) or tags.get(TiffImagePlugin.ROWSPERSTRIP)
        buffer = (4 + channels) * depth * min((rows or header.height) / header.height, 1)
    stored = channels * depth
    return header.width * header.height * (stored + max(stored, buffer))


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


def _turn(header: ImageFile.ImageFile) -> tuple[bool, int | None] | None:
    # `header.getexif()` would decode a whole PNG to look for late chunks.
    exif = Image.Exif()
    try:
        exif.load(header.info.get("exif", b""))
    except (SyntaxError, ValueError, OSError):
        return None
    return _UPRIGHT.get(exif.get(_ORIENTATION_TAG, 1))


def _upright(pixels: np.ndarray, turn: tuple[bool, int | None] | None) -> np.ndarray:
    transpose, flip = turn or (False, None)
    if transpose:
        pixels = cv2.transpose(pixels)
    return pixels if flip is None else cv2.flip(pixels, flip, pixels)
