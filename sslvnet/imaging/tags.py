"""What a file states about its patient, eye, date and camera. Names and birth dates are never read."""

import io
import re
from contextlib import suppress

from PIL import Image

from sslvnet.imaging.formats import HEAD_BYTES, Format, format_of
from sslvnet.imaging.jpeg import segments
from sslvnet.imaging.png import chunks

_MAKE, _MODEL, _EXIF_FOLDER = 0x010F, 0x0110, 0x8769
# Original, then digitised. Plain DateTime is when the file was last edited.
_TAKEN = (0x9003, 0x9004)


def read_tags(data: bytes) -> dict[str, str]:
    """The stated tags, as raw text. Decodes no pixels, never raises, and takes a file's start too.

    DICOM: site, issuer, patient_id, visit_date, eye, camera, accession, study_uid, series_uid,
    sop_uid and sop_class_uid. EXIF: camera and exif_date.
    """
    kind = format_of(data[:HEAD_BYTES])
    # Parsers raise every kind of error on damaged bytes.
    with suppress(Exception):
        if kind == "dicom":
            from sslvnet.imaging.dicom_tags import salvage_tags

            return salvage_tags(data)
        if kind:
            return _exif_tags(_exif_block(data, kind))
    return {}


def plain(value: object) -> str:
    """Text that any database stores."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")
    return text.partition("\0")[0].encode(errors="replace").decode().strip()


def camera_name(maker: str, model: str) -> str:
    """Many models repeat their maker's name."""
    repeated = model.lower().startswith(maker.lower().partition(" ")[0])
    return model if repeated else f"{maker} {model}".strip()


def _exif_tags(block: bytes) -> dict[str, str]:
    if not block:
        return {}
    exif = Image.Exif()
    exif.load_from_fp(io.BytesIO(block.removeprefix(b"Exif\0\0")))
    tags = {"camera": camera_name(plain(exif.get(_MAKE)), plain(exif.get(_MODEL)))}
    with suppress(Exception):
        folders = (exif.get_ifd(_EXIF_FOLDER), exif)
        times = (plain(folder.get(tag)) for tag in _TAKEN for folder in folders)
        # A camera with no clock writes zeros or blanks.
        tags["exif_date"] = next(filter(re.compile("[1-9]").search, times), "")
    return {name: text for name, text in tags.items() if text}


def _exif_block(data: bytes, kind: Format) -> bytes:
    if kind == "jpeg":
        found = (body for marker, body in segments(data) if marker == 0xE1)
        return next((body for body in found if body.startswith(b"Exif\0")), b"")
    if kind == "png":
        return next((bytes(body) for name, body in chunks(data) if name == b"eXIf"), b"")
    if kind == "webp":
        place = 12
        while len(head := data[place : place + 8]) == 8 and head[:3].isalnum():
            end = place + 8 + int.from_bytes(head[4:], "little")
            if head[:4] == b"EXIF":
                return data[place + 8 : end]
            place = end + end % 2
    return data if kind == "tiff" else b""
