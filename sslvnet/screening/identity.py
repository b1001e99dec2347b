"""Whose eye a file shows, where and when. What is not stated stays unknown."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.dates import column_dates, plain_date
from sslvnet.io.tables import BLANKS, EYE_WORDS, IMAGE_COLUMN, PATIENT_COLUMN, read_table
from sslvnet.screening.row import Row

Identity = dict[str, Any]
"""Those of `FIELDS` that are known."""

HEADINGS = {
    "site": ("site", "clinic"),
    "issuer": ("issuer",),
    "patient_id": PATIENT_COLUMN,
    "visit_date": ("visit_date", "date"),
    "eye": ("eye", "laterality"),
    "field": ("field",),
}
FIELDS = tuple(HEADINGS)
_NAMES = {heading: name for name, headings in HEADINGS.items() for heading in headings}
_EYE_WORD = "|".join(EYE_WORDS)
_FILE_NAME = re.compile(
    # A camera's counter, a date and a scan number are not patients.
    r"(?!(?:img|image|dsc[nf]?|photo|pic|scan|fundus|eye)\d|(?:19|20)\d\d[01]\d[0-3]\d\D)"
    rf"(?P<patient_id>[a-z]*\d+)[_\- ](?P<eye>{_EYE_WORD})(?![a-z])(?!.*[_\- ](?:{_EYE_WORD})(?![a-z]))",
    re.IGNORECASE,
)
_PLACEHOLDERS = BLANKS | {"anonymous", "anonymized", "anonymised", "anon", "removed", "noid"}
_UNSET_CLOCK = re.compile(r"(1970|1980|2000)\D?01\D?01")


@lru_cache(4096)
def folded(name: str | None) -> str:
    """Sites, issuers and graders compare without regard to case or outer spaces."""
    return unicodedata.normalize("NFC", (name or "").strip()).casefold()


def patient_key(issuer: str | None, site: str | None, patient_id: str) -> str:
    """A patient is an ID and whoever issued it, whatever the case of that name."""
    return short_hash(folded(issuer or site), patient_id)


def short_hash(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def identity_of(row: Row) -> Identity:
    return {name: value for name in FIELDS if (value := getattr(row, name)) is not None}


def patient_in(row: Row) -> str | None:
    return row.patient_id and patient_key(row.issuer, row.site, row.patient_id)


def filed_as(row: Row) -> tuple[Any, ...]:
    """The same for rows that give the same bytes to the same eye of the same visit."""
    return row.content_hash or row.uri, patient_in(row), row.eye, row.visit_date


def tag_columns(tags: Mapping[str, str]) -> dict[str, Any]:
    """The columns of a `Row` that a file's own tags fill."""
    taken = tags.get("exif_date", "")
    stated = {} if _UNSET_CLOCK.match(taken) else _understood({"visit_date": taken})
    stated |= _understood({name: text for name, text in tags.items() if name in HEADINGS})
    others = (name for name in tags if name not in HEADINGS and name != "exif_date")
    return stated | {name: _cleaned(tags[name]) or None for name in others}


class Identities:
    """The manifest wins, then the user's pattern, then the file's tags, then its name."""

    def __init__(self, archive: str, manifest: str | None, pattern: str | None) -> None:
        self.archive = archive
        self.pattern = _compile(pattern) if pattern else None
        self.manifest = self._read_manifest(storage.resolve(manifest)) if manifest else {}

    def of(self, uri: str, tagged: Identity | None = None) -> Identity:
        return merged(self.from_name(uri), tagged or {}, self.stated(uri) or {})

    def from_name(self, uri: str) -> Identity:
        found = None if self.pattern else _FILE_NAME.match(storage.name_of(uri))
        return {"patient_id": found[1], "eye": EYE_WORDS[found[2].casefold()]} if found else {}

    def stated(self, uri: str) -> Identity | None:
        """What the user's pattern and manifest say, or None if neither covers the file."""
        if not (self.pattern or self.manifest):
            return None
        path = self._below_archive(uri)
        found = self.pattern.search(path) if self.pattern else None
        if found is None:
            return self.manifest.get(path)
        return _understood(found.groupdict()) | self.manifest.get(path, {})

    def in_manifest(self, uri: str) -> bool:
        return self._below_archive(uri) in self.manifest

    def _below_archive(self, uri: str) -> str:
        path = storage.name_of(uri) if uri == self.archive else uri.removeprefix(self.archive + "/")
        return unicodedata.normalize("NFC", path)

    def _read_manifest(self, location: str) -> dict[str, Identity]:
        rows = list(read_table(location, {"image": IMAGE_COLUMN} | HEADINGS, ("image",)))
        if not rows:
            raise UserError(f"{location} has no rows.")
        if len(rows[0].cells) == 1:
            raise UserError(f"{location} has none of the columns {', '.join(FIELDS)}.")
        texts = {row.cells.get("visit_date", "") for row in rows}
        dates = column_dates(texts, location, "visit_date")
        manifest: dict[str, Identity] = {}
        for row in rows:
            image = row.cells.pop("image")
            day = dates[row.cells.get("visit_date", "")]
            identity = _understood(row.cells) | ({"visit_date": day} if day else {})
            for name, text in row.cells.items():
                if name not in identity and text.lower() not in _PLACEHOLDERS:
                    wanted = "left or right" if name == "eye" else "year first, as 2026-01-31"
                    raise row.error(f"{name} is '{text}'. Write it {wanted}.")
            if image.startswith("/"):
                image = storage.resolve_name(image)
            path = self._below_archive(image.replace("\\", "/").removeprefix("./"))
            if manifest.setdefault(path, identity) != identity:
                raise row.error(f"{image} is listed earlier with other details.")
        return manifest


def merged(named: Identity, tagged: Identity, stated: Identity) -> Identity:
    identity = named | tagged | stated
    # A tag's issuer vouches only for the tag's own ID.
    if "issuer" not in stated and identity.get("patient_id") != tagged.get("patient_id"):
        identity.pop("issuer", None)
    return identity


def naming(identity: Identity) -> str:
    """Of what the path and the manifest say, so that a change shows without reading the file."""
    return hashlib.blake2b(repr(sorted(identity.items())).encode(), digest_size=6).hexdigest()


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UserError(f"The pattern is not a valid regex: {error}.") from error
    if not compiled.groupindex or not set(compiled.groupindex) <= set(_NAMES):
        raise UserError(
            "The pattern needs groups named site, patient, date, eye or field, "
            "as in (?P<patient>\\d+)."
        )
    return compiled


def _cleaned(text: str | None) -> str:
    return (text or "").replace("\0", "").encode(errors="replace").decode().strip()


_READERS: dict[str, Any] = {
    "eye": lambda text: EYE_WORDS.get(text.lower()),
    "visit_date": plain_date,
    "field": str.lower,
}


def _understood(texts: Mapping[str, str | None]) -> Identity:
    identity: Identity = {}
    for heading, raw in texts.items():
        name, text = _NAMES[heading], _cleaned(raw)
        if text.lower() not in _PLACEHOLDERS and (value := _READERS.get(name, str)(text)):
            identity[name] = value
    return identity
