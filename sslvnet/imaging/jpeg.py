"""Strict JPEG decoding at reduced scale. Lenient decoders turn a cut file into grey rows."""

import re
from collections.abc import Iterator

import numpy as np
import simplejpeg

from sslvnet.imaging.formats import failed

_HARMLESS_HEADER = re.compile(r"unknown JFIF revision|Invalid SOS parameters|bad ICC marker")
_SURPLUS = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_READ_AHEAD = 24
_SCAN_MARKERS = {f"d{digit}" for digit in "012345679"}


def decode_jpeg(data: bytes, width: int, height: int, min_side: int) -> np.ndarray:
    """RGB pixels, shrunk by the largest power of two that leaves the short side `min_side`."""
    shrink = next((s for s in (8, 4, 2) if min(width, height) // s >= min_side), 1)
    scale = {"min_width": -(-width // shrink), "min_height": -(-height // shrink)}
    if not _all_scans_present(data):
        raise failed("truncated", "the last scans are missing")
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


def segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker before the first scan, with its body."""
    place = 2
    while (found := _SEGMENT.search(data, place)) and found[1] != b"\xda":
        place = found.end(1) + max(int.from_bytes(found[2]), 2)
        yield found[1][0], data[found.end() : place]


def _is_harmless(complaint: str, data: bytes) -> bool:
    surplus = _SURPLUS.search(complaint)
    if surplus is None:
        return bool(_HARMLESS_HEADER.search(complaint))
    if surplus[2] not in _SCAN_MARKERS:
        return True
    return surplus[2] == "d9" and _is_padding(data, int(surplus[1]))


def _is_padding(data: bytes, surplus: int) -> bool:
    """Damaged data also leaves bytes over, but padding repeats one value and none of it is decoded."""
    for marker in re.finditer(rb"\xff\xd9", data):
        before = data[max(marker.start() - surplus - _READ_AHEAD, 0) : marker.start()]
        if surplus <= len(before) - len(before.rstrip(before[-1:])) < surplus + _READ_AHEAD:
            return True
    return False


def _all_scans_present(data: bytes) -> bool:
    """A progressive file that ends between two scans decodes, blurred, without a complaint."""
    place = 2
    while data[place : place + 1] == b"\xff" and data[place + 1 : place + 2] not in (
        b"\xc2",
        b"\xda",
    ):
        place += 2 + int.from_bytes(data[place + 2 : place + 4])
    if data[place : place + 2] != b"\xff\xc2":
        return True
    # Each component's last coefficient must reach its lowest bit.
    final = rb"\xff\xda\x00\x08\x01(.).[\x01-\x3f]\x3f[\x00\x10]"
    return len(set(re.findall(final, data[place:], re.DOTALL))) >= data[place + 9]
