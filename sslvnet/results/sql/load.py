"""Load Parquet rows into SQL, and bring the visits that they touch up to date."""

import json
from collections import defaultdict
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from sslvnet.model.outputs import DISEASES
from sslvnet.results.sql import bulk
from sslvnet.results.sql.tables import results, visits
from sslvnet.results.visits import Image, copy_marks, roll_up, visit_id

_STORED = [field.name for field in fields(Image)][:-2]
_OVERLAYS = [f"gradcam_{label}" for label in DISEASES]
_CURRENT = results.c.superseded == 0


def load_rows(connection: sa.Connection, rows: pa.Table) -> None:
    """`rows` names each file at most once. Call inside a writing transaction."""
    rows = _as_stored(rows, connection.scalar(sa.select(sa.func.max(results.c.id))) or 0)
    overlay = pc.coalesce(*(rows[name] for name in _OVERLAYS))
    columns = (bulk.values(overlay if name == "overlay" else rows[name]) for name in _STORED)
    new = list(map(Image, *columns))
    for image in new:
        image.visit_id = visit_id(image)

    replaced = connection.execute(
        sa.update(results)
        .where(_CURRENT, bulk.among(connection, results.c.uri, [image.uri for image in new]))
        .values(superseded=1)
        .returning(results.c.content_hash, results.c.visit_id)
    ).all()
    touched = {image.visit_id for image in new} | {old.visit_id for old in replaced}
    touched |= _mark_copies(connection, new, {old.content_hash for old in replaced})
    _update_visits(connection, new, {key for key in touched if key})

    rows = rows.append_column("visit_id", pa.array([image.visit_id for image in new], pa.string()))
    rows = rows.append_column("copy", pa.array([image.copy for image in new], pa.string()))
    bulk.insert(connection, results, rows.append_column("superseded", pa.repeat(0, len(rows))))


def _as_stored(rows: pa.Table, last_id: int) -> pa.Table:
    joined = pc.binary_join(rows["labels"], ",").combine_chunks().dictionary_encode()
    as_json = [
        json.dumps(text.split(",") if text else []) for text in joined.dictionary.to_pylist()
    ]
    changed = {name: bulk.moments_as_text(rows[name]) for name in ("screened_at", "visit_date")}
    changed["labels"] = pa.array(as_json, pa.string()).take(joined.indices)
    ids = np.arange(last_id + 1, last_id + 1 + len(rows))
    return pa.table(
        {"id": ids} | {name: changed.get(name, rows[name]) for name in rows.column_names}
    )


def _current(connection: sa.Connection, *conditions: Any) -> list[Image]:
    special: dict[str, Any] = {"overlay": sa.func.coalesce(*results.c[tuple(_OVERLAYS)])}
    special |= {name: sa.cast(results.c[name], sa.Text) for name in ("screened_at", "visit_date")}
    columns = (special[f.name] if f.name in special else results.c[f.name] for f in fields(Image))
    return [
        Image(*row) for row in connection.execute(sa.select(*columns).where(_CURRENT, *conditions))
    ]


def _mark_copies(
    connection: sa.Connection, new: list[Image], freed: set[str | None]
) -> set[str | None]:
    """Settle which name counts for each content. Returns the visits of older rows that changed."""
    by_content: dict[str | None, list[Image]] = defaultdict(list)
    for image in new:
        if image.status == "screened":
            by_content[image.content_hash].append(image)
    hashes = [digest for digest in freed | set(by_content) if digest]
    for image in _current(connection, bulk.among(connection, results.c.content_hash, hashes)):
        if image.status == "screened":
            by_content[image.content_hash].append(image)
    changed = []
    for images in by_content.values():
        if len(images) > 1 or images[0].copy:
            for image, mark in zip(images, copy_marks(images), strict=True):
                if mark != image.copy and image.id < new[0].id:
                    changed.append(image)
                image.copy = mark
    if changed:
        update = (
            sa.update(results)
            .where(results.c.id == sa.bindparam("row"))
            .values(copy=sa.bindparam("mark"))
        )
        connection.execute(update, [{"row": image.id, "mark": image.copy} for image in changed])
    return {image.visit_id for image in changed}


def _update_visits(connection: sa.Connection, new: list[Image], touched: set[str]) -> None:
    by_visit: dict[str | None, list[Image]] = defaultdict(list)
    for image in (*_current(connection, bulk.among(connection, results.c.visit_id, touched)), *new):
        by_visit[image.visit_id].append(image)
    by_visit.pop(None, None)
    connection.execute(sa.delete(visits).where(bulk.among(connection, visits.c.visit_id, touched)))
    if rolled := [row for row in map(roll_up, by_visit.values()) if row]:
        columns = [pa.array(column) for column in zip(*rolled, strict=True)]
        bulk.insert(connection, visits, pa.table(columns, names=visits.c.keys()))
