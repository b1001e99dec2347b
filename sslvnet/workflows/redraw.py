"""Draw lost pictures again, from the archive. No row changes."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.columns import to_table
from sslvnet.model.bundle import Bundle, read_bundle
from sslvnet.results.record import Record
from sslvnet.screening.job import ScreenJob
from sslvnet.screening.ledger import size_in
from sslvnet.screening.order import Order, Work


def redraw(record: Record, rows: Sequence[Any], model: str | None) -> None:
    """An overlay needs the model that drew it. The retina alone comes from any."""
    from sslvnet.screening.in_process import screen_here

    bundles, by_model = _bundles(record, model), defaultdict(list)
    for row in filter(_is_unchanged, rows):
        file = Work(row.uri, row.source_version, size_in(row.source_version), 0.0)
        by_model[row.model_id if row.model_id in bundles else next(iter(bundles))].append(file)
    for model_id, work in by_model.items():
        order = Order(
            work=[to_table(Work, work)],
            files=len(work),
            known=(),
            job=ScreenJob(archive="", out=record.out),
            bundle=bundles[model_id],
            out=record.out,
            shared=(),
            note_device=lambda *_: None,
        )
        for _ in screen_here(order):
            pass


def _bundles(record: Record, given: str | None) -> dict[str, Bundle]:
    """The one given, the one in the package, and any that a run used and that is still there."""
    bundles = [read_bundle(given), read_bundle()]
    for location in {record.read_run(run_id).model for run_id in record.run_ids()}:
        with suppress(UserError):
            bundles.append(read_bundle(location))
    return {bundle.model_id: bundle for bundle in bundles}


def _is_unchanged(row: Any) -> bool:
    """Other bytes may be another patient's, even an erased one's."""
    try:
        return bool(hashlib.sha256(storage.read(row.uri)).hexdigest() == row.content_hash)
    except OSError:
        return False
