"""PNG's chunks, and very large files decoded a band of rows at a time."""

import struct
import zlib
from collections.abc import Iterator

import cv2
import numpy as np

from sslvnet.imaging.formats import failed

_BAND_BYTES = 2**24
_CHANNELS = {2: 3, 6: 4}


def chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    place = 8
    while len(head := data[place : place + 8]) == 8 and head[4:].isalpha():
        end = place + 8 + int.from_bytes(head[:4])
        yield head[4:], memoryview(data)[place + 8 : end]
        place = end + 4


def has_plain_rows(data: bytes) -> bool:
    """RGB or RGBA, and not interlaced."""
    return data[25] in _CHANNELS and not data[28]


def decode_halved(data: bytes) -> np.ndarray:
    """As OpenCV would decode it, at half the width, in an eighth of the memory."""
    width, height, bits, colours = struct.unpack_from(">IIBB", data, 16)
    channels = _CHANNELS[colours]
    row_bytes = 1 + width * channels * bits // 8
    halved = np.empty((height // 2, width // 2, channels), f"u{bits // 8}")
    above, top = bytes(row_bytes), 0
    for band in _inflated(data, 2 * row_bytes * max(_BAND_BYTES // row_bytes // 2, 1)):
        rows = len(band) // row_bytes
        if top + rows > height:
            raise failed("corrupt", "the PNG has more rows than its header says")
        # A row is filtered against the one above, so each band starts with that row, unfiltered.
        header = _chunk(b"IHDR", struct.pack(">IIBB3x", width, rows + 1, bits, colours))
        body = _chunk(b"IDAT", zlib.compress(above + band[: rows * row_bytes], 0))
        part = data[:8] + header + body + _chunk(b"IEND", b"")
        pixels = cv2.imdecode(np.frombuffer(part, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise failed("corrupt", "the png data is damaged")
        above = b"\0" + pixels[-1][:, [2, 1, 0, 3][:channels]].astype(f">u{bits // 8}").tobytes()
        if pairs := rows // 2:
            even, into = pixels[1 : 1 + 2 * pairs, : width // 2 * 2], halved[top // 2 :][:pairs]
            cv2.resize(even, (width // 2, pairs), into, interpolation=cv2.INTER_AREA)
        top += rows
    if top < height:
        raise failed("truncated", "the last rows are missing")
    return halved


def _inflated(data: bytes, size: int) -> Iterator[bytes]:
    """The filtered rows, `size` bytes at a time."""
    stream, band = zlib.decompressobj(), bytearray()
    for body in (body for kind, body in chunks(data) if kind == b"IDAT"):
        for start in range(0, len(body), 2**16):
            band += stream.decompress(body[start : start + 2**16])
            while len(band) >= size:
                yield bytes(band[:size])
                del band[:size]
    if not stream.eof:
        raise failed("truncated", "the last rows are missing")
    if band:
        yield bytes(band)


def _chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)
