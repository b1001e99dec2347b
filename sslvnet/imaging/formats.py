"""Recognise a file by its bytes, and say why one is not scored."""

import re
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np

# What these two warn of is either refused or harmless.
warnings.filterwarnings("ignore", module=r"PIL\.|pydicom\.")

MAX_BYTES = 512 * 2**20
MAX_PIXELS = 120_000_000
MIN_SIDE = 32
HEAD_BYTES = 256

Format = Literal["jpeg", "png", "tiff", "bmp", "webp", "dicom"]


@dataclass(frozen=True)
class Decoded:
    pixels: "np.ndarray"
    """Upright 8-bit RGB."""
    shrink: int = 1
    """How many times wider the stored picture is."""
    jpeg: bytes = b""
    """A flawless JPEG that shows exactly `pixels`, if the file holds one."""
    tags: dict[str, str] = field(default_factory=dict)
    view: str | None = None
    """`wide_field` or `montage`, when the file says so."""

    @property
    def reduced(self) -> bool:
        return self.shrink > 1


class NotScored(Exception):
    """A file that yields no pixels. `status` and `reason` go into its row."""

    def __init__(self, status: str, reason: str, detail: str = "") -> None:
        super().__init__(status, reason, detail)
        self.status, self.reason, self.detail = status, reason, detail
        self.tags: dict[str, str] = {}

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


def skipped(reason: str, detail: str = "") -> NotScored:
    return NotScored("skipped", reason, detail)


def failed(reason: str, detail: str = "") -> NotScored:
    return NotScored("failed", reason, detail)


# DICOM comes first, since its free preamble may hold a TIFF header.
_SCORED: dict[Format, bytes] = {
    "dicom": rb".{128}DICM|\x02\x00[\x00-\x02]\x00(UL|OB|UI)|\x08\x00[\x00\x05\x08\x12\x16]\x00",
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "bmp": rb"BM.{4}\x00{4}.{4}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00",
    "webp": rb"RIFF.{4}WEBP",
}
_SKIPPED = {
    "sidecar": rb"\x00\x05\x16\x07|\x00\x00\x00\x01Bud1|\xd0\xcf\x11\xe0|(\xef\xbb\xbf)?\s*<\?xml",
    "archive": rb"PK\x03\x04|PK\x05\x06|\x1f\x8b|7z\xbc\xaf|Rar!",
    "pdf": rb"%PDF",
    "vendor_container": rb"CMDb|E2EMultipleVolumeFile|FOCT|HSF-OCT",
    "unsupported_format": rb"GIF8|.{4}ftyp|\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51|\xff\x0a",
}
_SKIPPED_NAMES = {
    "sidecar": r"^\._|^(thumbs\.db|desktop\.ini|\.ds_store)$|\.(xml|xmp|json|txt|csv|ini|log|md5)$",
    "vendor_container": r"\.(e2e|sdb|fda|fds|img|vol|oct|opt)$",
}
_IMAGE_NAME = r"\.(jpe?g|jpe|jfif|png|tiff?|bmp|webp|dcm|dicom)$"


def format_of(head: bytes) -> Format | None:
    return next((kind for kind, start in _SCORED.items() if re.match(start, head, re.DOTALL)), None)


def recognise(head: bytes, name: str, size: int) -> Format:
    """The format of a file that starts with `head`. The name only explains a refusal."""
    if kind := format_of(head):
        if size > MAX_BYTES:
            raise failed("too_large", f"{size} bytes; the limit is {MAX_BYTES}")
        return kind
    for reason, signature in _SKIPPED.items():
        if re.match(signature, head, re.DOTALL):
            raise skipped(reason)
    for reason, pattern in _SKIPPED_NAMES.items():
        if re.search(pattern, name, re.IGNORECASE):
            raise skipped(reason)
    # A file named as a photograph that holds none is a lost image, which someone must see.
    if re.search(_IMAGE_NAME, name, re.IGNORECASE):
        raise failed("corrupt", "not the bytes of an image") if size else failed("empty")
    raise skipped("not_an_image")


def check_dimensions(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise failed("too_large", f"{width} x {height} pixels; the limit is {MAX_PIXELS}")
    if min(width, height) < MIN_SIDE:
        raise skipped("too_small", f"{width} x {height} pixels")
