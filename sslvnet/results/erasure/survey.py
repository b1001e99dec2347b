"""Make an erasure's plan, and say what it will remove and what it cannot."""

import hashlib
import json
from collections.abc import Container, Iterator
from datetime import UTC
from typing import Any

import pyarrow.compute as pc
import sqlalchemy as sa

from sslvnet.io import storage
from sslvnet.results.erasure.plan import Plan
from sslvnet.results.erasure.rows import Found, find_rows
from sslvnet.results.record import Record
from sslvnet.results.run import now
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.tables import runs, verdicts
from sslvnet.screening.erased import marks_of, patient_mark
from sslvnet.screening.row import Row
from sslvnet.screening.statuses import CLOSINGS

_EMPTY = hashlib.sha256().hexdigest()
_OWN_NAMES = {
    *("results", "runs", "verdicts", "sheets", "erasures", "models", "state"),
    *("retinas", "gradcam", "report"),
}


def survey(database: Database, patient_id: str, site: str | None) -> tuple[Plan, dict[str, Any]]:
    """The plan, and a summary of it for the user. SQL must have caught up."""
    record = database.record
    with database.connect() as connection:
        found = find_rows(connection, patient_id, site)
        texts = connection.execute(sa.select(*runs.c["run_id", "archive", "problems"])).all()
        given = connection.scalar(
            sa.select(sa.func.count()).where(verdicts.c.patient == found.patient)
        )
    rows, others = found.rows, found.others
    held = {row.content_hash for row in rows if row.content_hash}
    shared = held & {row.content_hash for row in others}
    scored = {row.content_hash for row in rows if row.status == "screened"}
    needed = {row.content_hash for row in others if row.status == "screened"}
    plan = Plan(
        number=record.erasures.last() + 1,
        patient=found.patient,
        patient_id=patient_id,
        site=site,
        id_is_telling=found.id_is_telling,
        last_part=record.results.last(),
        rows=[(row.part, row.uri) for row in rows],
        reworded=[],
        uncovered=list(_uncovered(found)),
        patients=sorted({row.patient for row in rows}),
        contents=sorted(held - shared),
        uris=sorted({row.uri for row in rows} - {row.uri for row in others}),
        pictures=list(_pictures(record, held - needed)),
        runs=[],
        marks=sorted({patient_mark(found.patient, now()), *_marks(record, found, shared)}),
        had_report=bool(storage.names_in(storage.join(record.out, "report"))),
    )
    plan.reworded = sorted(
        {(row.part, row.uri) for row in found.reworded if plan.reword(row.detail) != row.detail}
    )
    plan.runs = [
        run.run_id
        for run in texts
        if any(plan.reword(text) != text for text in (run.archive, *json.loads(run.problems)))
    ]
    own = [row for row in rows if row.patient == found.patient]
    return plan, {
        "patient_id": patient_id,
        "site": own[-1].site,
        "issuer": own[-1].issuer,
        "visits": len({row.visit_id for row in own if not row.superseded} - {None}),
        "results": len(rows),
        "pictures": len(plan.pictures),
        "verdicts": given,
        "run_records": len(plan.runs),
        "shared_photographs": len(scored & needed),
        "files": sorted({row.uri for row in rows}),
        "namesakes": found.namesakes,
    }


def out_of_reach(database: Database) -> list[str]:
    record = database.record
    places = [
        "the files in the archive, and the manifest",
        "backups, snapshots, and the freed blocks of a disk",
        "exports, sheets, label tables, logs, and models trained on these photographs",
        "other SQL copies, until each is next used",
    ]
    if not storage.is_local(record.out):
        places.append("old object versions, if the bucket keeps them")
    if not database.is_sqlite:
        places.append("PostgreSQL's write-ahead log until it is reused, its archive and its logs")
    strange = [
        name
        for name in storage.names_in(record.out)
        if name not in _OWN_NAMES and not name.startswith("results.db")
    ]
    if strange:
        places.append(f"what others have put in OUT: {', '.join(strange)}")
    return places


def _uncovered(found: Found) -> Iterator[tuple[int, str, str]]:
    for row in {row.uri: row for row in found.others}.values():
        later = [each for each in found.rows if each.uri == row.uri and each.id > row.id]
        if later and row.status not in CLOSINGS:
            yield row.part, row.uri, later[0].recorded_at.replace(tzinfo=UTC).isoformat()


def _pictures(record: Record, contents: set[str]) -> Iterator[str]:
    """By name and not by row: a killed night leaves pictures, and drafts, that no row names."""
    models = storage.names_in(storage.join(record.out, "gradcam"))
    stems = tuple(content[:32] for content in contents)
    for top in ("retinas", *(f"gradcam/{model}" for model in models)):
        for folder in sorted({f"{top}/{stem[:2]}" for stem in stems}):
            for name in storage.names_in(storage.join(record.out, folder)):
                if name.startswith(stems) or name.endswith(".draft"):
                    yield f"{folder}/{name}"


def _marks(record: Record, found: Found, shared: set[str]) -> set[str]:
    """For every change stamp that the files have had. A file that is now another's gets none."""
    uris = {row.uri for row in found.rows}
    stamps: dict[tuple[str, str], list[str]] = {}
    for table in record.versions.stream(record.versions.numbers()):
        for stamp in table.filter(pc.field("uri").isin(uris)).to_pylist():
            key = stamp["uri"], stamp["content_hash"]
            stamps.setdefault(key, []).append(stamp["source_version"])

    def marks(rows: list[Any], shared: Container[str]) -> set[str]:
        return {
            mark
            for row in rows
            for version in (row.source_version, *stamps.get((row.uri, row.content_hash), ()))
            for mark in marks_of(_as_row(row, version), shared=row.content_hash in shared)
        }

    last = {row.uri: row for row in sorted((*found.rows, *found.others), key=lambda row: row.id)}
    staying = [
        row for row in found.others if last[row.uri] is row and row.status not in ("moved", "gone")
    ]
    return marks(found.rows, shared) - marks(staying, shared)


def _as_row(row: Any, version: str) -> Row:
    """It counts as screened, so that a letter or a damaged file is known by its bytes too."""
    names = ("uri", "content_hash", "site", "issuer", "patient_id")
    status = "failed" if row.content_hash == _EMPTY else "screened"
    return Row(
        source_version=version, status=status, **{name: getattr(row, name) for name in names}
    )
