"""Load rows and verdicts into SQL, and roll up again the patients that they touch.

Call these inside a writing transaction.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import fields
from datetime import UTC
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from sslvnet.io.columns import to_table, values
from sslvnet.results.sql import bulk
from sslvnet.results.sql.tables import results, retakes, verdicts, visits
from sslvnet.results.visits.decision import Visit, decide
from sslvnet.results.visits.grouping import Image, group_visits, patient_of
from sslvnet.results.visits.retakes import Retake, retakes_of
from sslvnet.results.visits.rules import Rules
from sslvnet.screening.row import COLUMN_LABELS
from sslvnet.screening.statuses import CLOSINGS
from sslvnet.system.collector import no_collection

_IMAGE = [field.name for field in fields(Image)]
_DERIVED = ("patient", "visit_id", "copy")
_OVERLAYS = [f"gradcam_{label}" for label in COLUMN_LABELS]
_CURRENT = results.c.superseded == 0
_SCREENED = results.c.status == "screened"
_PATIENTS_AT_ONCE = 20_000


@no_collection()
def load_rows(connection: sa.Connection, rows: pa.Table, rules: Rules) -> None:
    """`rows` names each file at most once."""
    first = (connection.scalar(sa.select(sa.func.max(results.c.id))) or 0) + 1
    rows = rows.append_column("id", pa.array(np.arange(first, first + len(rows))))
    special = {
        "overlay": pc.coalesce(*(rows[name] for name in _OVERLAYS)),
        "labels": bulk.as_json(rows["labels"]),
    }
    columns = (special[n] if n in special else rows[n] for n in _IMAGE if n not in _DERIVED)
    images = list(map(Image, *map(values, columns)))
    for image in images:
        image.patient = patient_of(image)

    replaced = connection.execute(
        sa.update(results)
        .where(_CURRENT, bulk.among(connection, results.c.uri, [image.uri for image in images]))
        .values(superseded=1)
        .returning(results.c.patient, results.c.visit_id, results.c.content_hash)
    ).all()
    new = [image for image in images if image.status not in ("skipped", *CLOSINGS)]
    roll_up(connection, rules, replaced, new)

    for name in _DERIVED:
        rows = rows.append_column(name, pa.array([getattr(i, name) for i in images], pa.string()))
    closed = pc.is_in(rows["status"], pa.array(CLOSINGS)).cast(pa.int8())
    bulk.insert(connection, results, rows.append_column("superseded", closed))


def load_verdicts(connection: sa.Connection, rows: pa.Table, rules: Rules) -> None:
    """`rows` holds each verdict's id at most once."""
    same = bulk.among(connection, verdicts.c.verdict_id, values(rows["verdict_id"]))
    connection.execute(sa.delete(verdicts).where(same))
    bulk.insert(connection, verdicts, rows)
    _update(connection, rules, set(values(rows["patient"])))


def roll_up(
    connection: sa.Connection, rules: Rules, ended: Collection[Any], new: Collection[Image] = ()
) -> None:
    """After results have ended or been deleted, and before `new` ones are inserted.

    Each of `ended` has a result's `patient`, `visit_id` and `content_hash`.
    """
    changed = (*ended, *new)
    contents = {image.content_hash for image in changed}
    copies = _copies(connection, contents)
    patients = {image.patient for image in (*changed, *copies)}
    _update(connection, rules, patients, new, {old.visit_id for old in ended}, contents)


def roll_up_everyone(connection: sa.Connection, rules: Rules) -> None:
    patients = connection.scalars(sa.select(visits.c.patient).distinct()).all()
    for start in range(0, len(patients), _PATIENTS_AT_ONCE):
        _update(connection, rules, patients[start : start + _PATIENTS_AT_ONCE])


def read_images(connection: sa.Connection, *conditions: Any) -> list[Image]:
    overlay = sa.func.coalesce(*results.c[tuple(_OVERLAYS)])
    query = sa.select(*(overlay if name == "overlay" else results.c[name] for name in _IMAGE))
    images = [Image(*row) for row in connection.execute(query.where(*conditions))]
    for image in images:
        # SQLite keeps no time zone.
        image.written_at = image.written_at.replace(tzinfo=UTC)
        image.screened_at = image.screened_at.replace(tzinfo=UTC)
    return images


def _copies(connection: sa.Connection, contents: Iterable[str | None]) -> list[Image]:
    same = bulk.among(connection, results.c.content_hash, contents)
    return read_images(connection, _CURRENT, _SCREENED, same)


@no_collection()
def _update(
    connection: sa.Connection,
    rules: Rules,
    patients: Collection[str],
    new: Collection[Image] = (),
    stale: Collection[str | None] = (),
    settled: Collection[str | None] = (),
) -> None:
    """`stale` visits may have lost every image. All who hold a `settled` content are in `patients`."""
    theirs = bulk.among(connection, results.c.patient, patients)
    old = read_images(connection, _CURRENT, results.c.status != "skipped", theirs)
    before = [(image.visit_id, image.copy) for image in old]
    elsewhere = _copies(connection, {image.content_hash for image in old}.difference(settled))
    groups = group_visits((*old, *new), elsewhere)
    decided = [decide(group, rules) for group in groups]
    rejected = _follow_verdicts(connection, patients, groups, decided)

    moved = [
        {"key": image.id, "visit_id": image.visit_id, "copy": image.copy}
        for image, marks in zip(old, before, strict=True)
        if marks != (image.visit_id, image.copy)
    ]
    if moved:
        connection.execute(sa.update(results).where(results.c.id == sa.bindparam("key")), moved)
    outdated = {*stale, *(visit_id for visit_id, _ in before)}
    for table in (visits, retakes):
        connection.execute(
            sa.delete(table).where(bulk.among(connection, table.c.visit_id, outdated))
        )
    bulk.insert(connection, visits, to_table(Visit, decided))
    bulk.insert(connection, retakes, to_table(Retake, retakes_of(groups, decided, rules, rejected)))


def _follow_verdicts(
    connection: sa.Connection,
    patients: Collection[str],
    groups: list[list[Image]],
    rolled: list[Visit],
) -> set[tuple[str, str]]:
    """Mark the visits that are graded, and point each verdict at the visit with its photographs.

    Returns each patient and photograph that every grader found ungradable.
    """
    given = connection.execute(
        sa.select(*verdicts.c["verdict_id", "patient", "visit_id", "verdict", "photographs"]).where(
            bulk.among(connection, verdicts.c.patient, patients)
        )
    ).all()
    if not given:
        return set()
    holder = {(i.patient, i.photograph): i.visit_id for group in groups for i in group}
    covered: dict[str, set[str]] = defaultdict(set)
    moved, read, rejected = [], set[tuple[str, str]](), set[tuple[str, str]]()
    for key, patient, visit_id, verdict, text in given:
        photographs = json.loads(text)
        covered[patient].update(photographs)
        (rejected if verdict == "ungradable" else read).update((patient, p) for p in photographs)
        now = [holder[patient, each] for each in photographs if (patient, each) in holder]
        if now and visit_id not in now:
            moved.append({"key": key, "visit_id": now[0]})
    for group, visit in zip(groups, rolled, strict=True):
        visit.graded = int(all(image.photograph in covered[image.patient] for image in group))
    if moved:
        update = sa.update(verdicts).where(verdicts.c.verdict_id == sa.bindparam("key"))
        connection.execute(update, moved)
    return rejected - read
