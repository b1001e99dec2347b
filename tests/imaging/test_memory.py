"""No file takes a decoder past its memory, and a lack of memory is not called damage."""

import io
import struct
import subprocess
import sys
import zlib

import gdcm
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from sslvnet.imaging.decode import decode
from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.tags import read_tags
from tests.forms import dicom, recompressed
from tests.helpers import encode, retina

PIXELS = retina(300)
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
    header = b"IHDR" + struct.pack(">IIBB", 10_900, 10_900, 16, 6) + png[26:29]
    assert (
        reason(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]) == "too_large"
    )


def test_a_deflated_dicom_is_inflated_only_so_far(monkeypatch):
    data = dicom(PIXELS, syntax=uid.DeflatedExplicitVRLittleEndian, PatientID="7")
    assert (decode(data, "a", 224).pixels == PIXELS).all()
    assert read_tags(data[: len(data) // 2])["patient_id"] == "7"
    monkeypatch.setattr("sslvnet.imaging.dicom.MAX_BYTES", PIXELS.nbytes)
    assert reason(data) == "too_large"


@linux
def test_a_119_megapixel_png_with_alpha_is_read_within_the_limit(tmp_path):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    side, packer = 10_900, zlib.compressobj(1)
    # Full flushes make each band's bytes the same, so one is packed and repeated.
    band = (b"\0" + bytes((180, 80, 40, 255)) * side) * 100
    first, later = (packer.compress(band) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    check = 1
    for _ in range(109):
        check = zlib.adler32(band, check)
    body = first + later * 108 + b"\x03\x00" + struct.pack(">I", check)
    header = chunk(b"IHDR", struct.pack(">IIBB3x", side, side, 8, 6))
    (tmp_path / "a").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", body) + chunk(b"IEND", b"")
    )
    code = "print(outcome(sys.argv[1]), open('/proc/self/status').read().split('VmHWM:')[1])"
    width, peak_kb, *_ = in_child(code, tmp_path / "a")
    assert int(width) > 10_800 and int(peak_kb) * 1024 < 1.5e9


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
