"""The worklist as it stood at some time, with the rules and the verdicts of that time."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow.compute as pc
import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.io.columns import from_table, to_table
from sslvnet.results.record import Record
from sslvnet.results.sql import bulk, load, tables
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.tables import results, runs
from sslvnet.results.verdicts.stored import by_patient
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.results.visits.decision import Visit, decide
from sslvnet.results.visits.grouping import group_visits
from sslvnet.results.visits.retakes import Retake, retakes_of
from sslvnet.results.visits.rules import Rules
from sslvnet.screening.statuses import CLOSINGS
from sslvnet.system.collector import no_collection

_PATIENTS_AT_ONCE = 20_000


@no_collection()
def as_of(database: Database, text: str) -> Database:
    """A copy in memory, whose `visits`, `retakes` and `runs` are as they stood then."""
    moment, past = _parse(text), Database(database.record, "sqlite:///:memory:")
    tables.metadata.create_all(past.engine)
    given = by_patient(verdict_history(database.record))
    with database.connect() as connection, past.writing() as copy:
        for run in connection.execute(
            sa.select(runs).where(runs.c.started_at <= moment)
        ).mappings():
            copy.execute(sa.insert(runs), dict(run))
        rules = rules_at(connection, moment)
        patients = connection.scalars(sa.select(results.c.patient).distinct()).all()
        for start in range(0, len(patients), _PATIENTS_AT_ONCE):
            some = patients[start : start + _PATIENTS_AT_ONCE]
            history = [verdict for patient in some for verdict in given.get(patient, ())]
            decided, retakes = visits_at(connection, moment, some, rules, history)
            bulk.insert(copy, tables.visits, to_table(Visit, decided))
            bulk.insert(copy, tables.retakes, to_table(Retake, retakes))
    return past


def visits_at(
    connection: sa.Connection,
    moment: datetime,
    patients: Sequence[str],
    rules: Rules,
    history: Iterable[Verdict],
) -> tuple[list[Visit], list[Retake]]:
    stood = _stood_at(moment)
    images = load.read_images(
        connection, stood, bulk.among(connection, results.c.patient, patients)
    )
    same = bulk.among(connection, results.c.content_hash, {image.content_hash for image in images})
    others = (results.c.status == "screened") & ~bulk.among(connection, results.c.patient, patients)
    groups = group_visits(images, load.read_images(connection, stood, same, others))
    given = {v.verdict_id: v for v in history if v.graded_at and v.graded_at <= moment}.values()
    said = [(v.verdict, (v.patient, name)) for v in given for name in v.photographs or ()]
    covered = {photograph for _, photograph in said}
    read = {photograph for verdict, photograph in said if verdict != "ungradable"}
    decided = [decide(group, rules) for group in groups]
    for group, visit in zip(groups, decided, strict=True):
        visit.graded = int(all((image.patient, image.photograph) in covered for image in group))
    return decided, retakes_of(groups, decided, rules, covered - read)


def rules_at(connection: sa.Connection, moment: datetime) -> Rules:
    query = sa.select(*runs.c["fields", "urgent", "routine"]).where(runs.c.started_at <= moment)
    return Rules.of(*connection.execute(query.order_by(runs.c.run_id.desc())).first() or ())


def verdict_history(record: Record, patients: Sequence[str] | None = None) -> list[Verdict]:
    """Oldest first, with those that were later corrected, which SQL does not keep."""
    history = []
    for table in record.verdicts.stream(record.verdicts.numbers()):
        if patients is not None:
            table = table.filter(pc.field("patient").isin(patients))
        history += from_table(Verdict, table)
    return history


def _stood_at(moment: datetime) -> Any:
    later = results.alias()
    replaced = sa.exists().where(
        later.c.uri == results.c.uri, later.c.id > results.c.id, later.c.recorded_at <= moment
    )
    return sa.and_(
        results.c.recorded_at <= moment,
        results.c.status.not_in(("skipped", *CLOSINGS)),
        (results.c.superseded == 0) | ~replaced,
    )


def _parse(text: str) -> datetime:
    """A day alone means its end."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise UserError(
            f"--as-of is '{text}'. Write it as 2026-01-31, or 2026-01-31T07:30 in UTC, "
            "or 2026-01-31T07:30+01:00."
        ) from None
    if re.fullmatch(r"[\d-]{8,10}", text.strip()):
        moment += timedelta(days=1, microseconds=-1)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
