"""Recognise an erased patient's files, from marks that give away neither an ID nor a hash."""

import hashlib
from collections.abc import Iterable
from datetime import datetime

import pyarrow as pa

from sslvnet.screening.identity import patient_in
from sslvnet.screening.ledger import size_in
from sslvnet.screening.row import Row


class Erased:
    def __init__(self, tables: Iterable[pa.Table] = ()) -> None:
        self.marks = frozenset(mark for table in tables for mark in table["mark"].to_pylist())
        timed = sorted(mark.split("<") for mark in self.marks if "<" in mark)
        self._until = {patient: float(second) for patient, second in timed}

    def holds_file(self, uri: str, version: str) -> bool:
        return _mark(uri, version) in self.marks or _mark(uri, size_in(version)) in self.marks

    def holds_content(self, content_hash: str | None) -> bool:
        return bool(self.marks) and _mark(content_hash) in self.marks

    def holds(self, row: Row) -> bool:
        if not self.marks:
            return False
        until = self._until.get(_mark(patient_in(row)))
        waiting = until and row.written_at and row.written_at.timestamp() <= until
        return (
            bool(waiting) or self.holds_content(row.content_hash) or _owner_mark(row) in self.marks
        )


def patient_mark(patient: str, erased_at: datetime) -> str:
    """For the files that were in the archive by then, but that no night had read."""
    return f"{_mark(patient)}<{erased_at.timestamp():.6f}"


def marks_of(row: Row, *, shared: bool) -> list[str]:
    """`shared` says that another patient's result needs the same bytes."""
    marks = [_mark(row.uri, row.source_version)]
    if row.content_hash is None:
        # It was never read, and becoming readable may change its stamp.
        return [*marks, _mark(row.uri, size_in(row.source_version))]
    if row.status == "screened" and not shared:
        marks.append(_mark(row.content_hash))
    return marks + [_owner_mark(row)] * (row.patient_id is not None)


def as_table(marks: Iterable[str]) -> pa.Table:
    return pa.table({"mark": pa.array(sorted(set(marks)), pa.string())})


def _owner_mark(row: Row) -> str:
    return _mark(patient_in(row), row.content_hash)


def _mark(*parts: object) -> str:
    return hashlib.sha256(repr(("erased", *parts)).encode()).hexdigest()[:32]
