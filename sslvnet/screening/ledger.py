"""Every row of the record, boiled down to a few numbers, so that millions fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslvnet.io.columns import from_table, values
from sslvnet.screening.row import Row
from sslvnet.screening.statuses import CLOSINGS, STATUSES

_STATUSES = ("new", *STATUSES, *CLOSINGS)
_SMALL = {"naming": "naming", "model": "model_id", "reason": "reason", "site": "site"}
_COLUMNS = ("uri", "source_version", "content_hash", "status", "patient_id", *_SMALL.values())

# Python's string hashes differ between processes, so a collision cannot outlast one run.
_ROW = np.dtype(
    [(name, "i8") for name in ("uri", "version", "size", "content")]
    + [(name, "i4") for name in (*_SMALL, "folder")]
    + [("status", "i1"), ("untrained", "?"), ("named", "?"), ("in_archive", "?")]
)


class Stored(Protocol):
    def numbers(self) -> list[int]: ...

    def stream(
        self, numbers: Sequence[int], columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]: ...


class Ledger:
    """A row's place is its index in `rows`. One blank row at the end stands for any unknown file."""

    def __init__(self, results: Stored, versions: Stored, archive: str = "") -> None:
        self._results, self._numbers = results, results.numbers()
        parts = [boil_down(table, archive) for table in results.stream(self._numbers, _COLUMNS)]
        self._starts = np.cumsum([0, *map(len, parts)])
        self.rows = np.concatenate([*parts, np.zeros(1, _ROW)])
        del parts
        self._uris, self.current = last_of_each(self.rows["uri"][:-1])
        """The place of each file's last row."""
        self.retracted = self.rows["content"][has_status(self.rows, "retracted")]
        """The contents that were ever retracted."""
        for table in versions.stream(versions.numbers()):
            places = self.places(values(table["uri"]))
            same = self.rows["content"][places] == contents(values(table["content_hash"]))
            self.rows["version"][places[same]] = hashes(values(table["source_version"]))[same]

    def places(self, uris: Sequence[str]) -> np.ndarray:
        return look_up(self._uris, self.current, hashes(uris))

    def fetch(self, places: Iterable[int]) -> dict[int, Row]:
        """The whole rows, from Parquet."""
        wanted = np.unique(np.fromiter(places, int))
        owners = np.searchsorted(self._starts, wanted, "right") - 1
        parts = np.unique(owners)
        rows: list[Row] = []
        tables = self._results.stream([self._numbers[part] for part in parts])
        for part, table in zip(parts, tables, strict=True):
            rows += from_table(Row, table.take(wanted[owners == part] - self._starts[part]))
        return dict(zip(wanted.tolist(), rows, strict=True))


def last_of_each(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct keys, and where each stands last."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    last = np.append(ordered[1:] != ordered[:-1], True)[: len(keys)]
    return ordered[last], order[last]


def look_up(keys: np.ndarray, places: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The place of each of `wanted` among the sorted `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[found] == wanted, places[found], -1)


def hashes(texts: Sequence[Any]) -> np.ndarray:
    return np.fromiter(map(hash, texts), "i8", len(texts))


def small_hashes(texts: Sequence[Any]) -> np.ndarray:
    return hashes(texts).astype("i4")


def contents(digests: Iterable[str | None]) -> np.ndarray:
    """The first eight bytes of each hash; zero for none."""
    text = "".join([digest[:16] if digest else "0" * 16 for digest in digests])
    return np.frombuffer(bytes.fromhex(text), "<i8")


def has_status(rows: Any, *statuses: str) -> np.ndarray:
    return np.isin(_STATUSES, statuses)[rows["status"]]


def size_in(version: str) -> int:
    return int(version.partition(":")[0])


def boil_down(table: pa.Table, archive: str) -> np.ndarray:
    rows = np.empty(len(table), _ROW)
    if not len(table):
        return rows
    uris, versions = table["uri"], table["source_version"]
    rows["uri"], rows["version"] = hashes(values(uris)), hashes(values(versions))
    rows["size"] = _before(versions, ":").cast(pa.int64())
    rows["content"] = contents(values(table["content_hash"]))
    rows["status"] = pc.index_in(table["status"], pa.array(_STATUSES))
    rows["untrained"] = pc.starts_with(table["model_id"], "untrained-")
    rows["named"] = table["patient_id"].is_valid()
    rows["in_archive"] = pc.starts_with(uris, archive + "/")
    below = pc.replace_substring(uris, archive + "/", "", max_replacements=1)
    texts = {name: table[column] for name, column in _SMALL.items()}
    texts["folder"] = pc.if_else(pc.match_substring(below, "/"), _before(below, "/"), None)
    for name, column in texts.items():
        coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        rows[name] = small_hashes(coded.dictionary.to_pylist())[coded.indices]
    return rows


def _before(texts: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    return pc.list_element(pc.split_pattern(texts, mark, max_splits=1), 0)
