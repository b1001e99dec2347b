"""The latest run's state, in a small script that the morning page loads and keeps reloading."""

import json
import re
import time
from collections.abc import Sequence
from typing import Any

from sslvnet.io import storage
from sslvnet.results.record import Record
from sslvnet.results.run import Run, now

PAGE, STATUS = "report/index.html", "report/status.js"
RUN_COUNTS = ("listed", "unchanged", "screened", "skipped", "failed", "deferred", "pending")
_SHOWN = ("run_id", "started_at", "finished_at", "outcome", "problems", "model_id", *RUN_COUNTS)
_CALL = "showStatus("
_HEAD_BYTES = 256
_RENEWAL_SECONDS = 4 * 24 * 3600
"""Links are signed again once they have less than this left."""


def write_status(record: Record, run: Run) -> None:
    store_status(record, _status_of(record, run))


def store_status(record: Record, status: dict[str, Any]) -> None:
    text = f"{_CALL}{json.dumps(status)});\n"
    storage.write(storage.join(record.out, STATUS), text.encode(), durable=False)


def latest_status(record: Record, last: Run) -> dict[str, Any]:
    """The last run's, unless a later night was refused, which leaves no run in the record."""
    current = _status_of(record, last)
    try:
        text = storage.read(storage.join(record.out, STATUS)).decode()
        stored = dict(json.loads(text.removeprefix(_CALL).removesuffix(");\n")))
    except (FileNotFoundError, ValueError):
        return current
    if stored["run_id"] == last.run_id and last.outcome == "running":
        return current | {"written_at": stored["written_at"]}
    if stored["run_id"] <= last.run_id:
        return current
    # Its words may name a patient who has been erased since.
    erased = stored["parts"][-1] != current["parts"][-1]
    return stored | {"parts": current["parts"], "problems": [] if erased else stored["problems"]}


def shown_of(run: Run) -> dict[str, Any]:
    stored = run.as_dict()
    return {name: stored[name] for name in _SHOWN}


def edition(parts: Sequence[int], links_end: float | None) -> str:
    """Heads a page: the last results, verdicts and erasures in it, and when its links end."""
    return f"parts {list(parts)}" + ("" if links_end is None else f" until {links_end:.0f}")


def page_is_behind(record: Record) -> bool:
    """Whether the morning page is missing, lacks something of the record, or needs new links."""
    try:
        head = storage.read(storage.join(record.out, PAGE), _HEAD_BYTES).decode(errors="replace")
    except FileNotFoundError:
        return True
    ending = re.search(r" until (\d+)", head)
    if ending and int(ending[1]) < time.time() + _RENEWAL_SECONDS:
        return True
    return edition(_last_parts(record), None) not in head


def _last_parts(record: Record) -> list[int]:
    return [parts.last() for parts in (record.results, record.verdicts, record.erasures)]


def _status_of(record: Record, run: Run) -> dict[str, Any]:
    return shown_of(run) | {"parts": _last_parts(record), "written_at": now().isoformat()}
