"""The one writer of an OUT's results."""

from collections.abc import Sequence
from typing import Any

from sslvnet.errors import Busy
from sslvnet.io.columns import to_table
from sslvnet.results.lock import Hold
from sslvnet.results.record import Record
from sslvnet.results.run import COUNTS, Run, now
from sslvnet.screening.row import Row


class Writer:
    """Make it while holding the lock."""

    def __init__(self, record: Record, hold: Hold) -> None:
        self.record, self.hold = record, hold
        self._next = record.results.last() + 1
        # Writers take turns, so only the last run can have been left open.
        self.previous = record.last_run()
        if self.previous and self.previous.outcome == "running":
            self.previous.outcome = "interrupted"
            record.write_run(self.previous)

    def commit(self, rows: Sequence[Row], run: Run | None = None) -> None:
        """Publish the rows, all or none. `run` has counted them already."""
        self.hold.check()
        if not rows:
            return
        moment = now()
        for row in rows:
            row.part, row.recorded_at = self._next, moment
        note: dict[str, Any] = {name: getattr(run, name) for name in ("run_id", *COUNTS) if run}
        try:
            self.record.results.publish(self._next, to_table(Row, rows), note)
        except FileExistsError:
            raise Busy(f"Another run has taken over {self.record.out}.") from None
        self._next += 1

    def note_versions(self, rows: Sequence[Row]) -> None:
        """Files whose change stamp moved although their bytes did not."""
        if rows:
            table = to_table(Row, rows).select(["uri", "source_version", "content_hash"])
            self.record.versions.append(table)
