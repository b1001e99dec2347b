"""Take results out of `current_results` and the worklist. The history keeps them, with the reason."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.report.morning import write_report
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record, existing_record
from sslvnet.results.run import new_run_id
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.engine import Unreachable, Unusable
from sslvnet.results.writer import Writer
from sslvnet.screening.filing import closing_row
from sslvnet.screening.identity import filed_as
from sslvnet.screening.ledger import Ledger, has_status
from sslvnet.screening.row import FILE_COLUMNS, Row
from sslvnet.screening.statuses import CLOSINGS, STATUSES


def retract(
    out: str, db: str | None, names: Sequence[str], why: str, undo: bool = False
) -> list[str]:
    """All of the files or none. Returns those that changed, copies of the same photograph too."""
    if not why.strip():
        raise UserError("--why is empty. The history needs a reason.")
    record = existing_record(out)
    database = Database(record, db)
    with exclusive(record) as hold:
        record.require_no_erasure()
        writer, ledger = Writer(record, hold), Ledger(record.results, record.versions)
        rows = _with_copies(ledger, _places(record, ledger, names))
        rows = [row for row in rows if (row.status == "retracted") == undo]
        why, run_id = why.encode(errors="replace").decode(), f"{new_run_id()}-retract"
        writer.commit(
            [
                _restored(ledger, row, why) if undo else closing_row(row, "retracted", run_id, why)
                for row in rows
            ]
        )
        try:
            database.catch_up()
        except Unusable as error:
            raise Unreachable(f"The record has the change, but SQL is behind. {error}") from None
        write_report(database)
    return [row.uri for row in rows]


def _places(record: Record, ledger: Ledger, names: Sequence[str]) -> np.ndarray:
    """A name is as `results query` shows it, or any other path to the file."""
    places = ledger.places(names)
    for n, name in enumerate(names):
        if places[n] < 0:
            (places[n],) = ledger.places([storage.resolve_name(name)])
        if not has_status(ledger.rows[places[n]], *STATUSES, "retracted"):
            raise UserError(
                f"{record.out} has no current result for {name}. "
                "Give its uri as `sslvnet results query` shows it."
            )
    return places


def _with_copies(ledger: Ledger, places: np.ndarray) -> list[Row]:
    """Otherwise a copy that was not counted would take the result's place."""
    content = ledger.rows["content"]
    scored = np.intersect1d(content[places], content[has_status(ledger.rows, "screened")])
    others = ledger.current[np.isin(content[ledger.current], scored)]
    rows = ledger.fetch(
        [*places, *others[has_status(ledger.rows[others], "screened", "retracted")]]
    )
    named = {filed_as(rows[place]) for place in places}
    return [row for row in rows.values() if filed_as(row) in named]


def _restored(ledger: Ledger, retracted: Row, why: str) -> Row:
    """The last result of its bytes or, if they were never read, of its name."""
    (place,) = ledger.places([retracted.uri])
    key = "content" if retracted.content_hash else "uri"
    same = (ledger.rows[key] == ledger.rows[key][place]) & ~has_status(ledger.rows, *CLOSINGS)
    (result,) = ledger.fetch(np.flatnonzero(same)[-1:]).values()
    own = {name: getattr(retracted, name) for name in FILE_COLUMNS}
    return replace(result, **own, detail=f"restored: {why}")
