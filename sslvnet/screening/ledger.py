"""Each file's current row, boiled down to a few numbers, so that millions fit in memory."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

COLUMNS = ("uri", "source_version", "content_hash", "status", "reason", "model_id", "naming")
STATUSES = ("new", "screened", "skipped", "failed", "deferred")

# Python's string hashes differ between processes, so a collision cannot outlast one run.
_ROW = np.dtype(
    [(name, "i8") for name in ("uri", "version", "size", "naming", "model", "reason")]
    + [("content", "S16"), ("status", "i1"), ("untrained", "?")]
)


class Ledger:
    def __init__(self, results: Iterable[pa.Table], versions: Iterable[pa.Table]) -> None:
        rows = np.concatenate([np.zeros(0, _ROW), *map(_boil_down, results)])
        self.holds_real_results = bool((has_status(rows, "screened") & ~rows["untrained"]).any())
        order = np.argsort(rows["uri"], kind="stable")
        keys = rows["uri"][order]
        last = np.append(keys[1:] != keys[:-1], True)[: len(keys)]
        self._keys = keys[last]
        # One blank row at the end stands for every file without a result.
        self._rows = np.concatenate([rows[order[last]], np.zeros(1, _ROW)])
        self.any_screened = bool(has_status(self._rows, "screened").any())
        for table in versions:
            places = self._places(table["uri"].to_pylist())
            same = self._rows["content"][places] == _contents(table["content_hash"].to_pylist())
            self._rows["version"][places[same]] = hashes(table["source_version"].to_pylist())[same]

    def look_up(self, uris: Sequence[str]) -> np.ndarray:
        return self._rows[self._places(uris)]

    def _places(self, uris: Sequence[str]) -> np.ndarray:
        wanted = hashes(uris)
        places = np.searchsorted(self._keys, wanted)
        return np.where(self._rows["uri"][places] == wanted, places, len(self._keys))


def hashes(texts: Sequence[Any]) -> np.ndarray:
    return np.fromiter(map(hash, texts), "i8", len(texts))


def has_status(rows: np.ndarray, status: str) -> np.ndarray:
    return np.asarray(rows["status"] == STATUSES.index(status))


def size_in(version: str) -> int:
    return int(version.partition(":")[0])


def _contents(digests: Sequence[str | None]) -> np.ndarray:
    return np.array([digest or "" for digest in digests], "S16")


def _boil_down(table: pa.Table) -> np.ndarray:
    text = {name: table[name].to_numpy().tolist() for name in COLUMNS}
    rows = np.empty(len(table), _ROW)
    for name, column in (
        ("uri", "uri"),
        ("version", "source_version"),
        ("naming", "naming"),
        ("model", "model_id"),
        ("reason", "reason"),
    ):
        rows[name] = hashes(text[column])
    rows["size"] = list(map(size_in, text["source_version"]))
    rows["content"] = _contents(text["content_hash"])
    rows["status"] = list(map(STATUSES.index, text["status"]))
    rows["untrained"] = [model.startswith("untrained-") for model in text["model_id"]]
    return rows
