"""Files that have a result but were not listed tonight: moved, gone, or on a lost mount."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sslvnet.io import storage
from sslvnet.io.columns import to_table
from sslvnet.screening.ledger import Ledger, boil_down, has_status, small_hashes
from sslvnet.screening.row import Row
from sslvnet.system.threads import map_ahead

_AT_ONCE = 25_000
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Emptied:
    kind: str
    """folder or site."""
    name: str
    files: int


class Absent:
    def __init__(self, ledger: Ledger, is_listed: np.ndarray, archive: str) -> None:
        self.ledger, self.archive = ledger, archive
        self._here = is_listed.copy()
        self._here[-1] = False
        unlisted = ledger.current[~is_listed[ledger.current]]
        self._places = unlisted[~has_status(ledger.rows[unlisted], "moved", "gone")]
        self._open = np.ones(len(ledger.rows), bool)
        self._tonight: list[np.ndarray] = []

    def former_names(self, contents: np.ndarray) -> "FormerNames":
        """Those that held any of these bytes."""
        rows, places = self.ledger.rows, self._remaining()
        places = places[np.isin(rows["content"][places], contents[contents != 0])]
        return FormerNames(self._gone(places[~has_status(rows[places], "skipped")]), self._open)

    def note(self, replaced: list[int], rows: list[Row]) -> None:
        """Listed files have got new rows."""
        self._here[replaced] = False
        if len(self._places) and rows:
            self._tonight.append(boil_down(to_table(Row, rows), self.archive))

    def closings(self, archive_moved: bool) -> Iterator[list[tuple[Row, str]]]:
        """Once every listed file is settled: the rows that end, each with its closing status."""
        places = self._remaining()
        rows = self.ledger.rows[places]
        ending = has_status(rows, "failed", "deferred")
        ending |= has_status(rows, "skipped") & (rows["in_archive"] | archive_moved)
        if (scored := has_status(rows, "screened")).any():
            held = self._held()
            held = held[has_status(held, "screened")]
            # A nameless backup does not take a patient's result away.
            ending |= scored & np.isin(rows["content"], held["content"][held["named"]])
            ending |= scored & ~rows["named"] & np.isin(rows["content"], held["content"])
        places = np.sort(places[ending])
        for start in range(0, len(places), _AT_ONCE):
            gone = self._gone(places[start : start + _AT_ONCE])
            self._open[list(gone)] = False
            yield [(row, "moved" if row.status == "screened" else "gone") for row in gone.values()]

    def emptied(self) -> Iterator[Emptied]:
        """The top folders and sites that had a fair share of the archive, and now have no file."""
        places = self._remaining()
        rows = self.ledger.rows[places]
        lost = has_status(rows, "screened") & rows["in_archive"]
        if not lost.any():
            return
        places, rows, held = places[lost], rows[lost], self._held()
        for kind in ("folder", "site"):
            keys, first, counts = np.unique(rows[kind], return_index=True, return_counts=True)
            empty = ~np.isin(keys, held[kind]) & (keys != small_hashes([None]))
            empty &= counts >= _LEAST_SHARE * (len(held) + len(rows))
            examples = self.ledger.fetch(places[first[empty]])
            for place, count in zip(places[first[empty]], counts[empty].tolist(), strict=True):
                folder = examples[place].uri.removeprefix(self.archive + "/").partition("/")[0]
                yield Emptied(
                    kind, folder if kind == "folder" else examples[place].site or "", count
                )
            untold = ~np.isin(rows[kind], keys[empty])
            places, rows = places[untold], rows[untold]

    def _remaining(self) -> np.ndarray:
        return np.asarray(self._places[self._open[self._places]])

    def _held(self) -> np.ndarray:
        """The rows of the files that are in the archive."""
        return np.concatenate([self.ledger.rows[self._here], *self._tonight])

    def _gone(self, places: Iterable[int]) -> dict[int, Row]:
        """Not being listed proves nothing of another archive's file, or after a listing's error."""
        rows = self.ledger.fetch(places)
        uris = [row.uri for row in rows.values()]
        local = all(map(storage.is_local, uris))
        gone = map(storage.is_gone, uris) if local else map_ahead(storage.is_gone, uris, 32)
        return {
            place: row for (place, row), is_gone in zip(rows.items(), gone, strict=True) if is_gone
        }


class FormerNames:
    """Each is given to one new name: the one whose path ends most like its own."""

    def __init__(self, rows: dict[int, Row], is_open: np.ndarray) -> None:
        self._rows, self._open = rows, is_open
        self._by_ending: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
        for place, row in rows.items():
            for key in _endings(row, 0):
                self._by_ending[key].append(place)

    def take(self, row: Row) -> Row | None:
        # All empty files have the same bytes, so an unread file must keep its name.
        for key in _endings(row, 0 if row.status == "screened" else 1) if self._rows else ():
            waiting = self._by_ending.get(key, [])
            while waiting:
                if self._open[place := waiting.pop()]:
                    self._open[place] = False
                    return self._rows[place]
        return None


def _endings(row: Row, fewest: int) -> list[tuple[str | None, ...]]:
    names = row.uri.split("/")[::-1]
    return [(row.content_hash, *names[:count]) for count in range(4, fewest - 1, -1)]
