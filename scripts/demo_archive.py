"""Make a small archive from scikit-image's CC0 retina: several formats, poor shots and a broken file."""

import io
import sys
from pathlib import Path

import cv2
import numpy as np
import pydicom
import skimage.data
from PIL import Image


def with_lesions(pixels: np.ndarray) -> np.ndarray:
    """Painted haemorrhages and exudates, so that the demo has something to find."""
    rng, pixels = np.random.default_rng(3), pixels.astype(np.float32)
    for colour, centre, spread, count, radius in (
        ((120, 25, 20), (880, 520), 130, 26, 10),
        ((255, 205, 110), (900, 760), 45, 45, 6),
    ):
        spots = np.zeros(pixels.shape[:2], np.float32)
        for place in rng.normal(centre, spread, (count, 2)).astype(int).tolist():
            axes = rng.integers(2, radius, 2).tolist()
            cv2.ellipse(spots, place, axes, rng.uniform(0, 180), 0, 360, 0.8, -1)
        share = cv2.GaussianBlur(spots, (0, 0), 1.8)[..., None]
        pixels = pixels * (1 - share) + share * colour
    return pixels.astype(np.uint8)


def encoded(pixels: np.ndarray, kind: str) -> bytes:
    buffer = io.BytesIO()
    if kind == "DICOM":
        dataset = pydicom.Dataset()
        dataset.set_pixel_data(np.ascontiguousarray(pixels), "RGB", 8)
        dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
        dataset.update({"PatientID": "105", "ImageLaterality": "L", "StudyDate": "20260131"})
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "2.25.105", "2.25.1051"
        dataset.save_as(buffer, enforce_file_format=True)
    else:
        Image.fromarray(pixels).save(buffer, kind, **({"quality": 92} if kind == "JPEG" else {}))
    return buffer.getvalue()


def main(folder: Path) -> None:
    left = skimage.data.retina()
    right = left[:, ::-1]
    files = {
        "north/101_left.jpg": encoded(left, "JPEG"),
        "north/101_right.png": encoded(right, "PNG"),
        "north/102_left.jpg": encoded(with_lesions(left), "JPEG"),
        "north/102_right.tif": encoded(right, "TIFF"),
        "south/103_left.bmp": encoded(left, "BMP"),
        "south/103_right.jpg": encoded(right // 8, "JPEG"),
        "south/104_left.jpg": encoded(left, "JPEG")[:40_000],
        "south/104_right.jpg": encoded(right, "JPEG"),
        "south/IM000001": encoded(left, "DICOM"),
        "south/cat.jpg": encoded(skimage.data.chelsea(), "JPEG"),
        "south/notes.xml": b"<?xml version='1.0'?><visit/>",
    }
    for name, data in files.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
