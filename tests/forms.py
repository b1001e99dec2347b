"""One retina in every form that cameras and archives store."""

import io
import tempfile

import cv2
import gdcm
import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from tests.helpers import encode

PHOTOGRAPH = "1.2.840.10008.5.1.4.1.1.77.1.5.1"


def dicom(pixels, frame=None, syntax=uid.ExplicitVRLittleEndian, bits=8, **tags):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(pixels, "RGB", bits)
    dataset.update(
        {"SOPClassUID": PHOTOGRAPH, "PatientName": "Secret^Name", "PatientBirthDate": "19510203"}
    )
    if frame:
        dataset.PixelData = encapsulate([frame])
    if syntax == uid.RLELossless:
        dataset.compress(syntax, encoding_plugin="pydicom")
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(tags)
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def recompressed(data, syntax):
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/in", "wb") as file:
            file.write(data)
        reader, change, writer = (
            gdcm.ImageReader(),
            gdcm.ImageChangeTransferSyntax(),
            gdcm.ImageWriter(),
        )
        reader.SetFileName(f"{folder}/in")
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(syntax))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(f"{folder}/out")
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        with open(f"{folder}/out", "rb") as file:
            return file.read()


def turned(pixels, orientation, kind):
    """Stored so that the EXIF orientation sets it upright again."""
    moves = Image.Transpose
    undo = {
        2: moves.FLIP_LEFT_RIGHT,
        3: moves.ROTATE_180,
        4: moves.FLIP_TOP_BOTTOM,
        5: moves.TRANSPOSE,
    }
    undo |= {6: moves.ROTATE_90, 7: moves.TRANSVERSE, 8: moves.ROTATE_270}
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(Image.fromarray(pixels).transpose(undo[orientation]), kind, exif=exif)


def every_form(pixels):
    def deep(suffix, white):
        return cv2.imencode(suffix, (pixels[..., ::-1] * (white / 255)).round().astype(np.uint16))[
            1
        ].tobytes()

    image, jpeg, plain = Image.fromarray(pixels), encode(pixels), dicom(pixels)
    inside = pixels.max(axis=2, keepdims=True) > 12
    see_through = np.dstack([np.where(inside, pixels, 200), 255 * inside]).astype(np.uint8)
    true_rgb = encode(pixels, keep_rgb=True, subsampling=0)
    in_jpeg = {"syntax": uid.JPEGBaseline8Bit, "PhotometricInterpretation": "YBR_FULL_422"}
    syntaxes = gdcm.TransferSyntax
    return {
        "baseline.jpg": jpeg,
        "progressive.jpg": encode(pixels, progressive=True),
        "cmyk.jpg": encode(image.convert("CMYK")),
        "padded.jpg": jpeg[:-2] + bytes(300) + jpeg[-2:],
        "stray_bytes.jpg": jpeg.replace(b"\xff\xc4", b"\0\0\0\xff\xc4", 1),
        "trailer.jpg": jpeg + b"camera notes" * 20,
        "preview.jpg": encode(
            image, "MPO", quality=92, save_all=True, append_images=[image.reduce(4)]
        ),
        **{f"exif{n}.jpg": turned(pixels, n, "JPEG") for n in range(2, 9)},
        **{f"exif6.{kind.lower()}": turned(pixels, 6, kind) for kind in ("PNG", "TIFF")},
        "really_png.jpg": encode(pixels, "PNG"),
        "alpha.png": encode(see_through, "PNG"),
        "lzw.tif": encode(pixels, "TIFF", compression="tiff_lzw"),
        "thumbnail.tif": encode(image, "TIFF", save_all=True, append_images=[image.reduce(4)]),
        **{
            f"{bits}bit{suffix}": deep(suffix, 2**bits - 1)
            for bits in (10, 12, 14, 16)
            for suffix in (".png", ".tif")
        },
        "plain.bmp": encode(pixels, "BMP"),
        "lossless.webp": encode(pixels, "WEBP", lossless=True, method=0),
        "lossy.webp": encode(pixels, "WEBP", quality=95),
        "IM000001": plain,
        "implicit.dcm": dicom(pixels, syntax=uid.ImplicitVRLittleEndian),
        "12bit.dcm": dicom(pixels.astype(np.uint16) * 16, bits=12),
        "deflated.dcm": dicom(pixels, syntax=uid.DeflatedExplicitVRLittleEndian),
        "planar.dcm": dicom(
            pixels, PlanarConfiguration=1, PixelData=pixels.transpose(2, 0, 1).tobytes()
        ),
        "ybr.dcm": dicom(
            convert_color_space(pixels, "RGB", "YBR_FULL"), PhotometricInterpretation="YBR_FULL"
        ),
        "rle.dcm": dicom(pixels, syntax=uid.RLELossless),
        "jpeg.dcm": dicom(pixels, jpeg, **in_jpeg),
        "jpeg_tagged_planar.dcm": dicom(pixels, jpeg, **in_jpeg, PlanarConfiguration=1),
        "jpeg_tagged_rgb.dcm": dicom(pixels, jpeg, uid.JPEGBaseline8Bit),
        "jpeg_true_rgb.dcm": dicom(pixels, true_rgb, uid.JPEGBaseline8Bit),
        "lossless_jpeg.dcm": recompressed(plain, syntaxes.JPEGLosslessProcess14_1),
        "jpeg_ls.dcm": recompressed(plain, syntaxes.JPEGLSLossless),
        "jpeg_2000.dcm": recompressed(plain, syntaxes.JPEG2000Lossless),
    }
