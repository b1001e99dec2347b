"""A decoder's peak memory for large files of each format, and the cost of the graders' picture."""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import gdcm
import numpy as np
from pydicom import uid

from benchmarks.harness import show
from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.memory import limit_memory
from sslvnet.imaging.quality import measure
from sslvnet.imaging.retina import load_retina
from sslvnet.system.allocator import keep_freed_memory
from tests.forms import dicom, recompressed
from tests.helpers import encode, retina


def _written(suffix: str, pixels: np.ndarray, *options: int) -> bytes:
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def _deep(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., ::-1].astype(np.uint16) * 257


def _with_alpha(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)


FORMS: dict[str, Callable[[np.ndarray], bytes]] = {
    "JPEG": encode,
    "progressive JPEG": lambda x: encode(x, progressive=True, subsampling=0),
    "PNG": lambda x: _written(".png", x),
    "16-bit PNG with alpha": lambda x: _written(".png", _with_alpha(_deep(x))),
    "16-bit TIFF": lambda x: _written(".tif", _deep(x), cv2.IMWRITE_TIFF_COMPRESSION, 1),
    "one-strip TIFF": lambda x: _written(".tif", x, cv2.IMWRITE_TIFF_ROWSPERSTRIP, len(x)),
    "BMP": lambda x: _written(".bmp", x),
    "WebP": lambda x: encode(x, "WEBP", lossless=True, method=0, quality=0),
    "DICOM": dicom,
    "YBR DICOM": lambda x: dicom(x, PhotometricInterpretation="YBR_FULL"),
    "deflated DICOM": lambda x: dicom(x, syntax=uid.DeflatedExplicitVRLittleEndian),
    "RLE DICOM": lambda x: recompressed(dicom(x), gdcm.TransferSyntax.RLELossless),
    "JPEG-LS DICOM": lambda x: recompressed(dicom(x), gdcm.TransferSyntax.JPEGLSLossless),
    "JPEG 2000 DICOM": lambda x: recompressed(dicom(x), gdcm.TransferSyntax.JPEG2000Lossless),
}


def _peak(path: Path) -> tuple[str, float]:
    cv2.setNumThreads(1)
    keep_freed_memory()
    limit_memory()
    status, outcome = Path("/proc/self/status"), "read"
    Path("/proc/self/clear_refs").write_text("5")
    before = int(status.read_text().split("VmRSS:")[1].split()[0])
    try:
        load_retina(path.read_bytes(), "", 448, picture=True)
    except NotScored as problem:
        outcome = str(problem)
    return outcome, (int(status.read_text().split("VmHWM:")[1].split()[0]) - before) * 1024 / 1e6


def memory(work: Path, megapixels: float) -> None:
    pixels, path = retina(int(1000 * megapixels**0.5)), work / "large"
    for name, write in FORMS.items():
        size = path.write_bytes(write(pixels))
        with multiprocessing.get_context("spawn").Pool(1) as child:
            outcome, peak = child.apply(_peak, (path,))
        show(name, megapixels=megapixels, file_mb=size / 1e6, added_mb=peak, outcome=outcome)
    path.unlink()


def picture_cost(source: Path) -> None:
    """The best of five for each file. A mark in a corner stands for a burnt-in name."""

    def cost(data: bytes, picture: bool) -> float:
        began = time.thread_time()
        measure(load_retina(data, "", 448, picture))
        return 1000 * (time.thread_time() - began)

    plain = [path.read_bytes() for path in sorted(source.iterdir())]
    pictures = (cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) for data in plain)
    marked = [
        _written(
            ".jpg",
            cv2.putText(p, "NAME", (9, 50), 0, 1.5, (255,) * 3, 2),
            cv2.IMWRITE_JPEG_QUALITY,
            85,
        )
        for p in pictures
    ]
    for name, files in (("plain surround", plain), ("burnt-in name", marked)):
        times = [[[cost(data, on) for on in (False, True)] for _ in range(5)] for data in files]
        without, with_it = np.min(times, axis=1).mean(axis=0)
        sizes = [len(load_retina(data, "", 448, True).picture) for data in files]
        show(name, without_ms=without, added_ms=with_it - without, picture_kb=np.mean(sizes) / 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source", type=Path, help="Camera JPEGs, for the picture's cost.")
    parser.add_argument("--megapixels", type=float, nargs="*", default=[24, 40, 119])
    options = parser.parse_args()
    cv2.setNumThreads(1)
    keep_freed_memory()
    options.work.mkdir(parents=True, exist_ok=True)
    if options.source:
        picture_cost(options.source)
    for megapixels in options.megapixels:
        memory(options.work, megapixels)


if __name__ == "__main__":
    main()
