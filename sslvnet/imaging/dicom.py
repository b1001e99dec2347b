"""Colour fundus photographs in DICOM, with the tags that say whose eye they show."""

import io

import numpy as np
import pydicom
import simplejpeg
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut

from sslvnet.imaging.dicom_tags import tags_of
from sslvnet.imaging.formats import check_dimensions, failed, skipped
from sslvnet.imaging.jpeg import decode_jpeg

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_PHOTOGRAPHS = {"77.1.5.1", "77.1.5.2", "77.1.4", "7", "7.4"}
_OTHER_CLASSES = {
    "77.1.5.4": "oct",
    "77.1.5.5": "wide_field",
    "77.1.5.6": "wide_field",
    "104.1": "pdf",
}


def read_dicom(data: bytes, min_side: int) -> tuple[np.ndarray, bool, dict[str, str]]:
    """Pixels, whether their scale is reduced, and identity tags. Names are never read."""
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    _check_kind(dataset)
    pixels = _pixels(dataset, min_side)
    return pixels, pixels.shape[1] < dataset.Columns, tags_of(dataset)


def _check_kind(dataset: pydicom.Dataset) -> None:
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


def _pixels(dataset: pydicom.Dataset, min_side: int) -> np.ndarray:
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if syntax.is_compressed and syntax != uid.RLELossless:
        # A codestream has its own layout and size, whatever the tags claim.
        dataset.PlanarConfiguration = 0
        frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
        if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and dataset.BitsStored == 8:
            return _jpeg_frame(frame, dataset, min_side)
        if b"\xff\xd9" not in frame[-16:]:
            raise failed("truncated", "the compressed frame is cut short")
    try:
        pixels = dataset.pixel_array
    # Each codec has its own errors.
    except Exception as error:
        raise failed("corrupt", str(error)[:200]) from error
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return np.asarray(apply_color_lut(pixels, dataset))
    if 8 < dataset.BitsStored < 16:
        return np.asarray(pixels >> (dataset.BitsStored - 8)).astype(np.uint8)
    return pixels


def _jpeg_frame(frame: bytes, dataset: pydicom.Dataset, min_side: int) -> np.ndarray:
    height, width, colours, subsampling = simplejpeg.decode_jpeg_header(frame, strict=False)
    check_dimensions(width, height)
    header = frame[: frame.find(b"\xff\xda")]
    unmarked = b"JFIF\x00" not in header and b"Adobe" not in header
    if (
        dataset.PhotometricInterpretation == "RGB"
        and unmarked
        and (colours, subsampling) == ("YCbCr", "444")
    ):
        # Only the tag says that these are RGB values. Adobe's marker tells the decoder.
        frame = frame[:2] + b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00" + frame[2:]
    return decode_jpeg(frame, width, height, min_side)
