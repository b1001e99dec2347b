"""The latest run's state, in a small script that the morning page loads and keeps reloading."""

import json
from typing import Any

from sslvnet.io import storage
from sslvnet.results.record import Record
from sslvnet.results.run import Run, now

PAGE, STATUS = "report/index.html", "report/status.js"
_SHOWN = ("run_id", "started_at", "finished_at", "outcome", "problems", "model_id")
RUN_COUNTS = ("listed", "unchanged", "screened", "skipped", "failed", "deferred", "pending")
_HEAD_BYTES = 256


def write_status(record: Record, run: Run) -> None:
    text = f"showStatus({json.dumps(status_of(record, run))});\n"
    storage.write(storage.join(record.out, STATUS), text.encode(), durable=False)


def status_of(record: Record, run: Run) -> dict[str, Any]:
    return shown_of(run) | {"part": record.results.last(), "written_at": now().isoformat()}


def shown_of(run: Run) -> dict[str, Any]:
    stored = run.as_dict()
    return {name: stored[name] for name in (*_SHOWN, *RUN_COUNTS)}


def edition(record: Record, results: int, verdicts: int, erasures: int) -> str:
    """Names the last parts that a page reflects. Signed links age, so there the day counts too."""
    signed = "" if storage.is_local(record.out) else f" signed {now():%F}"
    return f"[results {results} verdicts {verdicts} erasures {erasures}{signed}]"


def page_is_behind(record: Record) -> bool:
    """Whether the morning page is missing, or lacks something that the record has."""
    parts = record.results, record.verdicts, record.erasures
    current = edition(record, *(each.last() for each in parts))
    try:
        return current.encode() not in storage.read(storage.join(record.out, PAGE), _HEAD_BYTES)
    except FileNotFoundError:
        return True
