"""Strict JPEG decoding at reduced scale. Lenient decoders turn a cut file into grey rows."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import simplejpeg

from sslvnet.imaging.formats import check_dimensions, failed
from sslvnet.imaging.memory import reserve

_HARMLESS_HEADER = re.compile(r"unknown JFIF revision|Invalid SOS parameters|bad ICC marker")
_SURPLUS = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_SCAN = 0xDA
_FRAMES = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_JFIF = b"JFIF\0\1\1\0\0\1\0\1\0\0"
_READ_AHEAD = 24
_SCAN_MARKERS = {f"d{digit}" for digit in "012345679"}


class Jpeg(NamedTuple):
    pixels: np.ndarray
    shrink: int
    flawless: bool


def decode_jpeg(data: bytes, min_side: int, held: int) -> Jpeg:
    """RGB pixels, shrunk by the largest power of two that leaves the short side `min_side`.

    `held` is the number of bytes that the caller keeps in memory meanwhile.
    """
    width, height, coefficient_bytes = _frame(data)
    check_dimensions(width, height)
    shrink = next((s for s in (8, 4, 2) if min(width, height) // s >= min_side), 1)
    reserve(held, width * height * (coefficient_bytes + 7 / shrink**2))
    scale = {"min_width": -(-width // shrink), "min_height": -(-height // shrink)}
    if not _all_scans_present(data):
        raise failed("truncated", "the last scans are missing")
    try:
        return Jpeg(simplejpeg.decode_jpeg(data, strict=True, **scale), shrink, True)
    except ValueError as error:
        complaint = str(error)
    if _SURPLUS.search(complaint) and (tidy := _without_gaps(data)) != data:
        return decode_jpeg(tidy, min_side, held + len(tidy))._replace(flawless=False)
    if not _is_harmless(complaint, data):
        raise failed("truncated" if "remature end" in complaint else "corrupt", complaint)
    pixels = simplejpeg.decode_jpeg(data, strict=False, **scale)
    if (pixels[-1] == 128).all():
        raise failed("truncated", "the last rows are missing")
    return Jpeg(pixels, shrink, False)


def frame_header(data: bytes) -> tuple[int, bytes]:
    """The marker that says how a JPEG or JPEG-LS image is coded, and its body."""
    for marker, body in segments(data):
        if marker in _FRAMES and len(body) > 8:
            return marker, body
    raise failed(
        "corrupt" if b"\xff\xd9" in data[-16:] else "truncated", "the JPEG has no frame header"
    )


def bare_scan(data: bytes) -> bytes | None:
    """The same picture without EXIF, comments, previews or trailers. Only for one-scan colour files."""
    parts, (coding, frame) = list(segments(data)), frame_header(data)
    if coding not in (0xC0, 0xC1) or frame[5] != 3 or parts[-1][0] != _SCAN:
        return None
    start = 2 + sum(4 + len(body) for _, body in parts)
    end = _MARKER.search(data, start)
    if not data.endswith(parts[-1][1], 0, start) or end is None or end[0] != b"\xff\xd9":
        return None
    # JFIF and Adobe segments say how the colours are coded; JFIF's may hold a thumbnail too.
    colours = [(0xE0, _JFIF) for m, body in parts if m == 0xE0 and body.startswith(b"JFIF\0")]
    colours += [(m, body[:12]) for m, body in parts if m == 0xEE and body.startswith(b"Adobe")]
    tables = [(marker, body) for marker, body in parts if marker < 0xE0]
    return _joined(colours + tables) + memoryview(data)[start : end.end()]


def segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker up to the first scan's, with its body."""
    place, marker = 2, 0
    while marker != _SCAN and (found := _SEGMENT.search(data, place)):
        place, marker = found.end(1) + max(int.from_bytes(found[2]), 2), found[1][0]
        yield marker, data[found.end() : place]


def _joined(parts: Iterable[tuple[int, bytes]]) -> bytes:
    packed = (bytes((0xFF, marker)) + (len(body) + 2).to_bytes(2) + body for marker, body in parts)
    return b"\xff\xd8" + b"".join(packed)


def _without_gaps(data: bytes) -> bytes:
    """Some writers leave stray bytes between the header's segments."""
    *parts, scan = segments(data)
    start = data.index(_joined([scan])[2:], len(_joined(parts)))
    return _joined(parts) + data[start:]


def _frame(data: bytes) -> tuple[int, int, float]:
    """Width, height, and the bytes a pixel that the decoder keeps from one scan to the next."""
    coding, frame = frame_header(data)
    *_, (_, scan) = segments(data)
    blocks = [(factors >> 4) * (factors & 15) for factors in frame[7::3]]
    one_scan = coding in (0xC0, 0xC1) and scan[:1] == frame[5:6]
    kept = 0 if one_scan else 2 * sum(blocks) / max(*blocks, 1)
    return int.from_bytes(frame[3:5]), int.from_bytes(frame[1:3]), kept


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
