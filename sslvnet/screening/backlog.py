"""The files to read tonight. They wait in a temporary file, so that any number fits in memory."""

import sqlite3
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sslvnet.errors import Outage
from sslvnet.io.columns import to_table
from sslvnet.screening.order import Work

_BATCH = 4096


class Backlog:
    def __init__(self) -> None:
        self.count = 0
        self._file = sqlite3.connect("", check_same_thread=False)
        self._file.execute("CREATE TABLE work (uri, version, size, modified, bad_name)")

    def add(self, work: Sequence[tuple[str, str, int, float, bool]]) -> None:
        try:
            self._file.executemany("INSERT INTO work VALUES (?, ?, ?, ?, ?)", work)
        except sqlite3.OperationalError as error:
            raise Outage(f"The plan cannot be written under $TMPDIR: {error}.") from error
        self.count += len(work)

    def newest_first(self, limit: int) -> Iterator[pa.Table]:
        query = "SELECT * FROM work ORDER BY modified DESC, uri DESC LIMIT ?"
        cursor = self._file.execute(query, (limit,))
        while page := cursor.fetchmany(_BATCH):
            yield to_table(
                Work,
                [
                    Work(uri, version, size, time, bool(bad))
                    for uri, version, size, time, bad in page
                ],
            )

    def spread(self, count: int) -> list[str]:
        """A few files from all over the listing."""
        query = "SELECT uri FROM work WHERE rowid % ? = 0 LIMIT ?"
        return sorted(
            uri for (uri,) in self._file.execute(query, (max(self.count // count, 1), count))
        )

    def oldest(self) -> str | None:
        """The readable file that is least likely to be changing."""
        query = "SELECT uri, min(modified) FROM work WHERE size > 0 AND NOT bad_name"
        uri: str | None = self._file.execute(query).fetchone()[0]
        return uri
