"""No file takes a decoder past its memory, and a lack of memory is not called damage."""

import io
import struct
import subprocess
import sys
import zlib

import cv2
import gdcm
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from sslvnet.imaging.decode import decode
from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.tags import read_tags
from tests.forms import dicom, every_form, recompressed
from tests.helpers import encode, retina

PIXELS = retina(300)
FORMS = every_form(PIXELS) | {
    "alpha.png": encode(np.dstack([PIXELS, np.full_like(PIXELS[..., 0], 200)]), "PNG")
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
linux = pytest.mark.skipif(sys.platform != "linux", reason="limits and peaks are Linux's")


def reason(data):
    with pytest.raises(NotScored) as raised:
        decode(data, "a", 224)
    return raised.value.reason


def wavelets_claiming(side):
    Image.fromarray(PIXELS).save(buffer := io.BytesIO(), "JPEG2000", no_jp2=True)
    stream = bytearray(buffer.getvalue())
    stream[8:16] = stream[24:32] = struct.pack(">II", side, side)
    return bytes(stream)


def in_child(code, *files):
    start = (
        "import resource, sys\n"
        "from sslvnet.imaging import dicom, formats, memory, retina\n"
        "def outcome(path):\n"
        "    try: return retina.load_retina(open(path, 'rb').read(), '', 448, True).width\n"
        "    except formats.NotScored as problem: return problem.reason\n"
    )
    command = [sys.executable, "-c", start + code, *map(str, files)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


@pytest.mark.parametrize(("side", "expected"), [(20_000, "too_large"), (9_000, "corrupt")])
def test_a_codestream_larger_than_its_tags_is_refused_unread(side, expected):
    assert reason(dicom(PIXELS, wavelets_claiming(side), uid.JPEG2000Lossless)) == expected
    data = recompressed(dicom(PIXELS), gdcm.TransferSyntax.JPEGLosslessProcess14_1)
    at = data.rindex(b"\xff\xc3\x00\x11") + 5
    assert reason(data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]) == expected


def test_a_picture_within_the_pixel_limit_may_still_need_too_much():
    tags = {"Rows": 10_000, "Columns": 10_000}
    assert (
        reason(dicom(PIXELS, wavelets_claiming(10_000), uid.JPEG2000Lossless, **tags))
        == "too_large"
    )
    png = encode(PIXELS, "PNG")
    # Interlaced, so that it cannot be read in bands.
    header = b"IHDR" + struct.pack(">IIBB", 10_900, 10_900, 16, 6) + b"\0\0\1"
    assert (
        reason(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]) == "too_large"
    )


def test_a_deflated_dicom_is_inflated_only_so_far(monkeypatch):
    data = dicom(PIXELS, syntax=uid.DeflatedExplicitVRLittleEndian, PatientID="7")
    assert (decode(data, "a", 224).pixels == PIXELS).all()
    assert read_tags(data[: len(data) // 2])["patient_id"] == "7"
    monkeypatch.setattr("sslvnet.imaging.dicom.MAX_BYTES", PIXELS.nbytes)
    assert reason(data) == "too_large"


@pytest.mark.parametrize(
    "name", ["really_png.jpg", "alpha.png", "16bit.png", "10bit.png", "exif6.png"]
)
def test_a_png_read_in_bands_is_the_whole_one_halved(name, monkeypatch):
    data = FORMS[name]
    whole = cv2.resize(decode(data, "a", 224).pixels, None, None, 0.5, 0.5, cv2.INTER_AREA)
    monkeypatch.setattr("sslvnet.imaging.decode._LARGE_PNG_BYTES", 0)
    monkeypatch.setattr("sslvnet.imaging.png._BAND_BYTES", 30_000)
    difference = np.abs(decode(data, "a", 224).pixels.astype(int) - whole)
    assert np.quantile(difference, 0.99) <= 1
    assert reason(data[: len(data) * 9 // 10]) == "truncated"
    assert reason(data[:5000] + bytes(8) + data[5008:]) in ("corrupt", "truncated")


@linux
def test_a_119_megapixel_16_bit_png_with_alpha_is_read_within_the_limit(tmp_path):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    side, packer = 10_900, zlib.compressobj(1)
    # Full flushes make each band's bytes the same, so one is packed and repeated.
    band = (b"\0" + bytes((180, 0, 80, 0, 40, 0, 255, 255)) * side) * 100
    first, later = (packer.compress(band) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    check = 1
    for _ in range(109):
        check = zlib.adler32(band, check)
    body = first + later * 108 + b"\x03\x00" + struct.pack(">I", check)
    header = chunk(b"IHDR", struct.pack(">IIBB3x", side, side, 16, 6))
    (tmp_path / "a").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", body) + chunk(b"IEND", b"")
    )
    code = "print(outcome(sys.argv[1]), open('/proc/self/status').read().split('VmHWM:')[1])"
    width, peak_kb, *_ = in_child(code, tmp_path / "a")
    assert int(width) > 10_800 and int(peak_kb) * 1024 < 0.6e9


@linux
def test_a_lack_of_memory_has_its_own_reason_and_spares_the_next_file(tmp_path):
    large = np.zeros((3000, 3000, 3), np.uint8)
    files = {
        "png": encode(large, "PNG", compress_level=1),
        "jpeg": encode(large, progressive=True, subsampling=0),
        "dicom": dicom(large, wavelets_claiming(3000), uid.JPEG2000Lossless),
        "small": encode(PIXELS),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    code = "memory._CEILING = 25_000_000; memory.limit_memory(); print(*map(outcome, sys.argv[1:]))"
    *large_ones, small = in_child(code, *(tmp_path / name for name in files))
    assert large_ones == ["out_of_memory"] * 3 and int(small) > 280
