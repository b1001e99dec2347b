"""Whose eye a file shows, where and when. What is not stated stays unknown."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from datetime import date
from typing import Any

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.tables import BLANKS, IMAGE_COLUMN, PATIENT_COLUMN, read_table

Identity = dict[str, Any]
"""Those of `FIELDS` that are known."""

FIELDS = ("site", "patient_id", "visit_date", "eye")
_HEADINGS = {
    "site": ("site", "clinic"),
    "patient_id": PATIENT_COLUMN,
    "visit_date": ("visit_date", "date"),
    "eye": ("eye", "laterality"),
}
_EYES = dict.fromkeys(("left", "l", "os", "oi"), "left") | dict.fromkeys(
    ("right", "r", "od"), "right"
)
_EYE_WORD = "|".join(_EYES)
_FILE_NAME = re.compile(
    # A camera's counter, a date and a scan number are not patients.
    r"(?!(?:img|image|dsc[nf]?|photo|pic|scan|fundus|eye)\d|(?:19|20)\d\d[01]\d[0-3]\d\D)"
    rf"(?P<patient_id>[a-z]*\d+)[_\- ](?P<eye>{_EYE_WORD})(?![a-z])(?!.*[_\- ](?:{_EYE_WORD})(?![a-z]))",
    re.IGNORECASE,
)
_PLACEHOLDERS = BLANKS | {"anonymous", "anonymized", "anonymised", "anon", "removed", "noid"}


class Identities:
    """The manifest wins, then the user's pattern, then DICOM tags, then the file's name."""

    def __init__(self, archive: str, manifest: str | None, pattern: str | None) -> None:
        self.archive = archive
        self.pattern = _compile(pattern) if pattern else None
        self.manifest = self._read_manifest(storage.resolve(manifest)) if manifest else {}

    def of(self, uri: str, tags: Mapping[str, str] | None = None) -> Identity:
        path = self._below_archive(uri)
        from_name = _FILE_NAME.match(storage.name_of(uri)) if self.pattern is None else None
        from_pattern = self.pattern.search(path) if self.pattern else None
        return (
            _understood(from_name.groupdict() if from_name else {})
            | _understood(tags or {})
            | _understood(from_pattern.groupdict() if from_pattern else {})
            | self.manifest.get(path, {})
        )

    def naming(self, uri: str) -> str:
        """Changes when the file would be identified differently, given the same bytes."""
        return hashlib.blake2b(
            repr(sorted(self.of(uri).items())).encode(), digest_size=6
        ).hexdigest()

    def in_manifest(self, uri: str) -> bool:
        return self._below_archive(uri) in self.manifest

    def _below_archive(self, uri: str) -> str:
        path = storage.name_of(uri) if uri == self.archive else uri.removeprefix(self.archive + "/")
        return unicodedata.normalize("NFC", path)

    def _read_manifest(self, location: str) -> dict[str, Identity]:
        manifest: dict[str, Identity] = {}
        for row in read_table(location, {"image": IMAGE_COLUMN} | _HEADINGS, ("image",)):
            image = row.cells.pop("image")
            if not row.cells:
                raise UserError(f"{location} has none of the columns {', '.join(FIELDS)}.")
            identity = _understood(row.cells)
            for name, text in row.cells.items():
                if name not in identity and text.lower() not in _PLACEHOLDERS:
                    wanted = "left or right" if name == "eye" else "year first, as 2026-01-31"
                    raise row.error(f"{name} is '{text}'. Write it {wanted}.")
            if image.startswith("/"):
                image = storage.join(
                    storage.resolve(storage.parent_of(image) or "/"), storage.name_of(image)
                )
            path = self._below_archive(image.replace("\\", "/").removeprefix("./"))
            if manifest.setdefault(path, identity) != identity:
                raise row.error(f"{image} is listed earlier with other details.")
        if not manifest:
            raise UserError(f"{location} has no rows.")
        return manifest


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UserError(f"The pattern is not a valid regex: {error}.") from error
    if not compiled.groupindex or not set(compiled.groupindex) <= set(_NAMES):
        raise UserError(
            "The pattern needs groups named site, patient, date or eye, as in (?P<patient>\\d+)."
        )
    return compiled


_NAMES = {heading: name for name, headings in _HEADINGS.items() for heading in headings}


def _understood(texts: Mapping[str, str | None]) -> Identity:
    identity: Identity = {}
    for heading, raw in texts.items():
        name, text = _NAMES[heading], (raw or "").replace("\0", "").strip()
        if text.lower() not in _PLACEHOLDERS:
            value = (
                _EYES.get(text.lower())
                if name == "eye"
                else _date(text)
                if name == "visit_date"
                else text
            )
            if value:
                identity[name] = value
    return identity


def _date(text: str) -> date | None:
    parts = re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d)|[-/._](\d\d?)[-/._](\d\d?))(?:[T ].*)?", text)
    try:
        return date(*map(int, filter(None, parts.groups()))) if parts else None
    except ValueError:
        return None
