"""Signs that a night which ran to its end should still not be believed."""

import json
import os
from collections.abc import Iterable, Iterator

from sslvnet.io import storage
from sslvnet.results.record import Record
from sslvnet.results.run import Run
from sslvnet.screening.absent import Emptied
from sslvnet.screening.identity import short_hash


def warning_signs(run: Run, newly_lost: int, any_screened_before: bool) -> Iterator[str]:
    if not run.listed:
        yield "empty_archive: the archive holds no files"
    elif not (run.screened or run.pending or any_screened_before):
        yield "no_images: no file in the archive could be screened"
    tried = newly_lost + run.screened
    if newly_lost > 0.1 * tried and (newly_lost >= 5 or newly_lost > run.screened):
        yield f"failure_spike: {newly_lost} of {tried} images could not be read"
    # A few files that stay unread are in the report, and do not spoil every night.
    elif run.deferred >= 5 and run.deferred > 0.1 * run.listed:
        yield f"failure_spike: {run.deferred} of {run.listed} files still cannot be read"
    if run.screened >= 20 and run.ungradable > run.screened / 2:
        yield f"ungradable_spike: {run.ungradable} of {run.screened} images are ungradable"


def emptied_signs(record: Record, archive: str, emptied: Iterable[Emptied]) -> list[str]:
    """Each is told once, or for as long as its empty folder is there, as a lost mount's is."""
    path = storage.join(record.state, "emptied.json")
    told = json.loads(storage.read(path)) if storage.exists(path) else []
    now = {short_hash(archive, each.kind, each.name): each for each in emptied}
    if sorted(now) != told:
        storage.write(path, json.dumps(sorted(now)).encode())
    return [
        f"source_emptied: the {each.kind} {each.name} had {each.files} photographs, and has none"
        for key, each in now.items()
        if key not in told or (each.kind == "folder" and os.path.isdir(f"{archive}/{each.name}"))
    ]
