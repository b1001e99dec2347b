"""Colour fundus photographs in DICOM, with the tags that say whose eye they show."""

import io
import re
import struct
from dataclasses import replace

import numpy as np
import pydicom
import simplejpeg
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, as_pixel_options, convert_color_space, get_decoder

from sslvnet.imaging.depth import in_bands, to_rgb8
from sslvnet.imaging.dicom_tags import inflated, tags_of
from sslvnet.imaging.formats import MAX_BYTES, Decoded, check_dimensions, failed, skipped
from sslvnet.imaging.jpeg import decode_jpeg, frame_header
from sslvnet.imaging.memory import held_for, reserve
from sslvnet.imaging.rules import WIDE_DEGREES

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_WIDE_FIELD = {"77.1.5.5", "77.1.5.6"}
_PHOTOGRAPHS = {"77.1.5.1", "77.1.5.2", "77.1.4", "7", "7.4"} | _WIDE_FIELD
_OTHER_CLASSES = {"77.1.5.4": "oct", "104.1": "pdf"}
_IMAGE_TYPES = {
    "montage": "MONTAGE|MOSAIC|PANORAM",
    "wide_field": "WIDE.?(FIELD|ANGLE)|UWF|OPTOMAP",
}


def read_dicom(data: bytes, min_side: int) -> Decoded:
    plain = inflated(data, MAX_BYTES // 2)
    if plain is not data and len(plain) >= MAX_BYTES // 2:
        raise failed("too_large", f"it inflates past {MAX_BYTES // 2} bytes")
    dataset = pydicom.dcmread(io.BytesIO(plain), force=True)
    del plain
    kind = _check_kind(dataset)
    decoded = _decode(dataset, min_side, held_for(data) + len(dataset.PixelData))
    return replace(decoded, tags=tags_of(dataset), view=_view(dataset, kind))


def _view(dataset: pydicom.Dataset, kind: str) -> str | None:
    degrees = dataset.get("HorizontalFieldOfView")
    image_type = str(dataset.get("ImageType") or "").upper()
    stated = (view for view, words in _IMAGE_TYPES.items() if re.search(words, image_type))
    wide = kind in _WIDE_FIELD or (isinstance(degrees, float) and degrees > WIDE_DEGREES)
    return next(stated, "wide_field" if wide else None)


def _check_kind(dataset: pydicom.Dataset) -> str:
    sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    if not sop_class:
        raise failed("corrupt", "the DICOM header has no class")
    kind = str(sop_class).removeprefix(_STORAGE)
    if kind not in _PHOTOGRAPHS:
        # A class cut short looks like another class.
        if (
            any((_STORAGE + whole).startswith(sop_class) for whole in _PHOTOGRAPHS)
            and len(dataset) < 4
        ):
            raise failed("truncated", "the DICOM header is cut short")
        raise skipped(_OTHER_CLASSES.get(kind, "other_dicom"))
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise skipped("multi_frame")
    if "PixelData" not in dataset:
        raise failed("truncated", "the pixel data is missing or cut short")
    check_dimensions(dataset.Columns, dataset.Rows)
    return kind


def _decode(dataset: pydicom.Dataset, min_side: int, held: int) -> Decoded:
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    # The most copies of the picture that each codec was measured to hold.
    copies = 3 if syntax.is_compressed else 1 + (dataset.get("PlanarConfiguration") == 1)
    if syntax.is_compressed and syntax != uid.RLELossless:
        # A codestream has its own layout and size, whatever the tags claim.
        dataset.PlanarConfiguration = 0
        frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
        if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and dataset.BitsStored == 8:
            return _jpeg_frame(frame, dataset, min_side, held + 2 * len(frame))
        if b"\xff\xd9" not in frame[-16:]:
            raise failed("truncated", "the compressed frame is cut short")
        wavelets = syntax in uid.JPEG2000TransferSyntaxes
        _check_codestream(dataset, _wavelet_shape(frame) if wavelets else _jpeg_shape(frame))
        copies, held = 8 if wavelets else 7, held + 2 * len(frame)
        del frame
    pixel_bytes = 3 * max(dataset.BitsAllocated // 8, 1)
    reserve(held, copies * pixel_bytes * dataset.Rows * dataset.Columns)
    options = as_pixel_options(dataset, view_only=True)
    stored, stated = get_decoder(syntax).as_array(dataset, raw=True, **options)
    colours = str(stated["photometric_interpretation"])

    def convert(band: np.ndarray) -> np.ndarray:
        if colours == "PALETTE COLOR":
            return np.asarray(apply_color_lut(band, dataset))
        if colours in ("YBR_FULL", "YBR_FULL_422"):
            band = convert_color_space(band, colours, "RGB")
        if 8 < dataset.BitsStored < 16:
            return np.asarray(band >> (dataset.BitsStored - 8)).astype(np.uint8)
        return band

    if colours != "RGB" or dataset.BitsStored != 8:
        stored = in_bands(stored, convert)
    return Decoded(to_rgb8(np.ascontiguousarray(stored)))


def _check_codestream(dataset: pydicom.Dataset, shape: tuple[int, int, int]) -> None:
    """The codec allocates what the codestream says, and the result is read as the tags say."""
    check_dimensions(*shape[:2])
    if shape != (tagged := (dataset.Columns, dataset.Rows, dataset.SamplesPerPixel)):
        raise failed("corrupt", f"the compressed frame is {shape}, but its tags say {tagged}")


def _wavelet_shape(frame: bytes) -> tuple[int, int, int]:
    start = frame.index(b"\xff\x4f\xff\x51")
    right, bottom, left, top, channels = struct.unpack_from(">4I16xH", frame, start + 8)
    return right - left, bottom - top, channels


def _jpeg_shape(frame: bytes) -> tuple[int, int, int]:
    height, width, channels = struct.unpack_from(">xHHB", frame_header(frame)[1])
    return width, height, channels


def _jpeg_frame(frame: bytes, dataset: pydicom.Dataset, min_side: int, held: int) -> Decoded:
    _, _, colours, subsampling = simplejpeg.decode_jpeg_header(frame, strict=False)
    header = frame[: frame.find(b"\xff\xda")]
    unmarked = b"JFIF\x00" not in header and b"Adobe" not in header
    if (
        dataset.PhotometricInterpretation == "RGB"
        and unmarked
        and (colours, subsampling) == ("YCbCr", "444")
    ):
        # Only the tag says that these are RGB values. Adobe's marker tells the decoder.
        frame = frame[:2] + b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00" + frame[2:]
    pixels, shrink, flawless = decode_jpeg(frame, min_side, held)
    return Decoded(pixels, shrink, frame if flawless else b"")
