"""Strict JPEG decoding at reduced scale. Lenient decoders turn a cut file into grey rows."""

import re

import numpy as np
import simplejpeg

from sslvnet.imaging.formats import failed

_HARMLESS_HEADER = re.compile(r"unknown JFIF revision|Invalid SOS parameters|bad ICC marker")
_SURPLUS = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_SCAN_MARKERS = {f"d{digit}" for digit in "012345679"}


def decode_jpeg(data: bytes, width: int, height: int, min_side: int) -> np.ndarray:
    """RGB pixels, shrunk by the largest power of two that leaves the short side `min_side`."""
    shrink = next((s for s in (8, 4, 2) if min(width, height) // s >= min_side), 1)
    scale = {"min_width": -(-width // shrink), "min_height": -(-height // shrink)}
    try:
        return simplejpeg.decode_jpeg(data, strict=True, **scale)
    except ValueError as error:
        complaint = str(error)
    if not _is_harmless(complaint, data):
        raise failed("truncated" if "remature end" in complaint else "corrupt", complaint)
    pixels = simplejpeg.decode_jpeg(data, strict=False, **scale)
    if (pixels[-1] == 128).all():
        raise failed("truncated", "the last rows are missing")
    return pixels


def _is_harmless(complaint: str, data: bytes) -> bool:
    surplus = _SURPLUS.search(complaint)
    if surplus is None:
        return bool(_HARMLESS_HEADER.search(complaint))
    if surplus[2] not in _SCAN_MARKERS:
        return True
    # Damaged image data also leaves bytes over, but padding repeats one value.
    padding = rb"(.)\1{%d}\xff\xd9" % (int(surplus[1]) - 1)
    ends = (end.end() for end in re.finditer(rb"\xff\xd9", data))
    spans = (data[max(end - int(surplus[1]) - 2, 0) : end] for end in ends)
    return surplus[2] == "d9" and any(re.fullmatch(padding, span, re.DOTALL) for span in spans)
