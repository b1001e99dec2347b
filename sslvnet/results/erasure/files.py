"""An erasure's steps on the files under OUT. Each can be repeated."""

import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sslvnet.io import storage
from sslvnet.io.columns import from_table, to_table, values
from sslvnet.results.erasure.plan import Plan
from sslvnet.results.parts import Parts
from sslvnet.results.record import Record
from sslvnet.results.run import now
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.screening.erased import as_table
from sslvnet.screening.filing import closing_row
from sslvnet.screening.row import Row


def remove_report(record: Record, _: Plan) -> None:
    folder = storage.join(record.out, "report")
    for name in storage.names_in(folder):
        if not storage.is_folder(path := storage.join(folder, name)):
            remove(path)


def remove_pictures(record: Record, plan: Plan) -> None:
    for name in plan.pictures:
        remove(storage.join(record.out, name))


def close_uncovered(record: Record, plan: Plan) -> None:
    """Without this, a result that the patient's file replaced would stand again."""
    parts, note = record.results, {"erasure": plan.number}
    if not plan.uncovered or any(
        parts.note(n) == note for n in parts.numbers() if n > plan.last_part
    ):
        return
    number, rows = parts.last() + 1, []
    for part, uri, ended in plan.uncovered:
        (row,) = from_table(Row, parts.read(part).filter(pc.field("uri") == uri))
        closing = closing_row(row, "gone", row.run_id or "")
        rows.append(replace(closing, part=number, recorded_at=datetime.fromisoformat(ended)))
    parts.publish(number, to_table(Row, rows), note)


def remove_results(record: Record, plan: Plan) -> None:
    gone: dict[int, list[str]] = defaultdict(list)
    for part, uri in plan.rows:
        gone[part].append(uri)

    def without(number: int, table: pa.Table) -> pa.Table:
        table = table.filter(~pc.field("uri").isin(pa.array(gone[number], pa.string())))
        if not (uris := {uri for part, uri in plan.reworded if part == number}):
            return table
        rows = zip(values(table["uri"]), values(table["detail"]), strict=True)
        details = [plan.reword(detail) if uri in uris else detail for uri, detail in rows]
        place = table.column_names.index("detail")
        return table.set_column(place, "detail", pa.array(details, pa.string()))

    _rewrite(record.results, {part for part, _ in (*plan.rows, *plan.reworded)}, without)


def remove_stamps(record: Record, plan: Plan) -> None:
    uris, contents = (pa.array(texts, pa.string()) for texts in (plan.uris, plan.contents))
    theirs = pc.field("uri").isin(uris) | pc.field("content_hash").isin(contents)
    _rewrite(record.versions, record.versions.numbers(), lambda _, table: table.filter(~theirs))


def remove_verdicts(record: Record, plan: Plan) -> None:
    concerned = pc.field("patient").isin(plan.patients) | pc.field("note").is_valid()

    def without(_: int, table: pa.Table) -> pa.Table:
        if all(plan.verdict_without(v) == v for v in from_table(Verdict, table.filter(concerned))):
            return table
        kept = filter(None, map(plan.verdict_without, from_table(Verdict, table)))
        return to_table(Verdict, list(kept))

    _rewrite(record.verdicts, record.verdicts.numbers(), without)


def reword_runs(record: Record, plan: Plan) -> None:
    for run_id in plan.runs:
        record.write_run(plan.run_without(record.read_run(run_id)))


def publish(record: Record, plan: Plan) -> None:
    """Other SQL copies reload once they see this, so it comes after the record is clean."""
    if record.erasures.last() < plan.number:
        counts = {"results": len(plan.rows), "pictures": len(plan.pictures)}
        note = {"erased_at": now().isoformat()} | counts
        record.erasures.publish(plan.number, as_table(plan.marks), note)


def remove(location: str) -> None:
    """For good: a power cut does not bring it back."""
    if not storage.is_local(location):
        storage.filesystem(location).rm_file(location)
    elif os.path.lexists(location):
        os.unlink(location)
        folder = os.open(storage.parent_of(location), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _rewrite(
    parts: Parts, numbers: Iterable[int], change: Callable[[int, pa.Table], pa.Table]
) -> None:
    """A part keeps its number, its note and its format, so the other rows stay as they were."""
    for number in sorted(numbers):
        # A damaged part is named here, and never written again under a new checksum.
        parts.read(number)
        stored = pq.ParquetFile(pa.BufferReader(storage.read(parts.path(number)))).read()
        changed = change(number, stored)
        if not changed.equals(stored):
            buffer, table = io.BytesIO(), changed.replace_schema_metadata(stored.schema.metadata)
            pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
            storage.write(parts.path(number), buffer.getvalue(), drafts=parts.drafts)
