"""A run's one writer: Parquet first, and SQL behind it on another thread."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from sslvnet.errors import Busy
from sslvnet.results.lock import Hold
from sslvnet.results.record import Record
from sslvnet.results.run import Run
from sslvnet.results.sql.database import Database, Unreachable
from sslvnet.screening.row import SCHEMA


class Writer:
    def __init__(self, record: Record, hold: Hold, run: Run, db: str | None) -> None:
        self.record, self.hold, self.run = record, hold, run
        self._next = max(record.results.numbers(), default=0) + 1
        self._close_killed_run()
        self.save_run()
        self.database = Database(record, db)
        self._sql = ThreadPoolExecutor(1)
        self._loading: Future[str | None] = self._sql.submit(self._catch_up)

    def commit(self, rows: list[dict[str, Any]], versions: list[dict[str, Any]]) -> None:
        """`versions` are files whose change stamp moved although their bytes did not."""
        self.hold.check()
        if rows:
            table = pa.Table.from_pylist(rows, SCHEMA)
            table = table.set_column(
                SCHEMA.get_field_index("part"), "part", pa.repeat(self._next, len(rows))
            )
            try:
                self.record.results.publish(self._next, table)
            except FileExistsError:
                raise Busy(f"Another run has taken over {self.record.out}.") from None
            self._next += 1
        if versions:
            columns = pa.schema(map(SCHEMA.field, ("uri", "source_version", "content_hash")))
            number = max(self.record.versions.numbers(), default=0) + 1
            self.record.versions.publish(number, pa.Table.from_pylist(versions, columns))

    def save_run(self) -> None:
        self.record.write_run(asdict(self.run))

    def follow(self) -> None:
        """Let SQL catch up in the background. A slow or dead database never delays Parquet."""
        if self._loading.done():
            self._loading.result()
            self._loading = self._sql.submit(self._catch_up)

    def settle(self) -> str | None:
        """Wait for SQL to hold everything. Returns why it does not, if it does not."""
        return self._sql.submit(self._catch_up).result()

    def close(self) -> None:
        self._sql.shutdown()
        self.database.engine.dispose()

    def _catch_up(self) -> str | None:
        try:
            self.database.catch_up()
        except Unreachable as error:
            return str(error)
        return None

    def _close_killed_run(self) -> None:
        """Runs take turns, so only the last one can have been left open."""
        for run in map(self.record.read_run, self.record.run_ids()[-1:]):
            if run["outcome"] == "running":
                self.record.write_run(run | {"outcome": "interrupted"})
