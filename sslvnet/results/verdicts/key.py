"""The cell by which a sheet's row names the photographs that its grader saw.

It is letters and digits, so that no spreadsheet changes it, and it holds no path.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sslvnet.screening.identity import short_hash

_PATIENT, _PHOTOGRAPH, _CHECK = 24, 8, 4


class SheetKey(NamedTuple):
    patient: str
    photographs: frozenset[str]
    """Each one's `fingerprint`."""


def fingerprint(photograph: str) -> str:
    return short_hash(photograph)[:_PHOTOGRAPH]


def write_key(patient: str, photographs: Iterable[str]) -> str:
    body = patient + "".join(sorted(set(map(fingerprint, photographs))))
    return f"k{body}{short_hash(body)[:_CHECK]}"


def read_key(text: str) -> SheetKey | None:
    """None if the cell was changed."""
    body, check = text.lower()[1:-_CHECK], text.lower()[-_CHECK:]
    if short_hash(body)[:_CHECK] != check:
        return None
    starts = range(_PATIENT, len(body), _PHOTOGRAPH)
    return SheetKey(body[:_PATIENT], frozenset(body[n : n + _PHOTOGRAPH] for n in starts))
