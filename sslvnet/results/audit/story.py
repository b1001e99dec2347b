"""All that the record holds of one patient or one visit, in the order that it happened."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.results.audit.past import rules_at, verdict_history, visits_at
from sslvnet.results.patients import at_site, only_patient
from sslvnet.results.record import Record
from sslvnet.results.sql import bulk
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.tables import results, runs, visits
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.screening.row import by_label
from sslvnet.screening.statuses import CLOSINGS

Event = dict[str, Any]
_WHOSE = ("site", "issuer", "patient_id", "visit_date", "eye", "field")
_FILE = ("uri", "content_hash", *_WHOSE, "camera", "run_id")
_RESULT = ("model_id", "decision", "reason", "risk", "quality", "dr_grade")
_VISIT = ("visit_id", "site", "patient_id", "visit_date", "decision", "reason", "urgency")
_VERDICT = (
    *("site", "patient_id", "eye", "verdict", "findings"),
    *("grader", "note", "graded_on", "source", "photographs"),
)


def story_of(
    database: Database, patient_id: str | None, site: str | None, visit_id: str | None
) -> dict[str, Any]:
    with database.connect() as connection:
        own = (
            _of_visit(connection, visit_id)
            if visit_id
            else _of_patient(connection, patient_id, site)
        )
        patient, rows = own[0].patient, _with_other_names(connection, own)
        names = {row.content_hash or row.uri for row in rows}
        history = verdict_history(database.record, sorted({row.patient for row in rows}))
        given = [
            verdict
            for verdict in history
            if names.intersection(verdict.photographs or ())
            or (verdict.patient == patient and visit_id in (None, verdict.visit_id))
        ]
        steps = list(_decisions(connection, patient, rows, history))
        # An undated visit gets a new id when its first photograph changes.
        ids = {row.id for row in rows}
        theirs = {step["visit_id"] for step in steps if step.pop("result_id", None) in ids}
        steps = [step for step in steps if step["visit_id"] in theirs]
        standing = sa.select(visits).where(
            bulk.among(connection, visits.c.visit_id, {step["visit_id"] for step in steps})
        )
        today = [
            _picked(visit, _VISIT)
            | {"findings": json.loads(visit.findings), "graded": bool(visit.graded)}
            for visit in connection.execute(standing.order_by(*visits.c["screened_at", "visit_id"]))
            if visit_id in (None, visit.visit_id)
        ]
    events = [
        *_file_events(rows),
        *({"time": v.graded_at, "event": "verdict"} | _picked(v, _VERDICT) for v in given),
        *steps,
    ]
    models = dict.fromkeys(row.model_id for row in rows if row.status == "screened")
    return {
        "visits": today,
        "events": sorted(events, key=lambda event: event["time"]),
        "models": {model: _thresholds(database.record, model) for model in models},
    }


def _rows(connection: sa.Connection, condition: Any) -> Sequence[Any]:
    return connection.execute(sa.select(results).where(condition).order_by(results.c.id)).all()


def _of_patient(connection: sa.Connection, patient_id: str | None, site: str | None) -> list[Any]:
    rows = list(_rows(connection, results.c.patient_id == patient_id))
    rows = rows if site is None else at_site(rows, site)
    if not rows:
        raise UserError(f"There is no patient {patient_id}{f' at {site}' if site else ''}.")
    patient = only_patient([row for row in rows if not row.superseded] or rows, patient_id or "")
    return [row for row in rows if row.patient == patient]


def _of_visit(connection: sa.Connection, visit_id: str) -> list[Any]:
    if not (rows := list(_rows(connection, results.c.visit_id == visit_id))):
        raise UserError(
            f"There is no visit {visit_id}. `results worklist --json` gives each one's id."
        )
    return rows


def _with_other_names(connection: sa.Connection, own: list[Any]) -> list[Any]:
    """The same photographs under any name, and whatever else these names have held."""
    contents = {row.content_hash for row in own if row.status == "screened"}
    same = _rows(connection, bulk.among(connection, results.c.content_hash, contents))
    named = _rows(connection, bulk.among(connection, results.c.uri, {row.uri for row in own}))
    return sorted({row.id: row for row in (*own, *same, *named)}.values(), key=lambda row: row.id)


def _file_events(rows: list[Any]) -> Iterator[Event]:
    for row in rows:
        event = {"time": _utc(row.recorded_at), "event": row.status} | _picked(row, _FILE)
        if row.status == "moved":
            holders = (r for r in rows if r.content_hash == row.content_hash and r.uri != row.uri)
            near = [r for r in holders if r.status != "moved" and r.part <= row.part]
            event["to"] = near[-1].uri if near else None
        if row.status not in CLOSINGS:
            event |= _picked(row, _RESULT) | {"labels": json.loads(row.labels or "[]")}
            event["probabilities"] = by_label(row, "prob")
        yield event | {"detail": row.detail}


def _decisions(
    connection: sa.Connection, patient: str, rows: list[Any], history: list[Verdict]
) -> Iterator[Event]:
    """Each change of one of the patient's visits on the worklist."""
    theirs = connection.scalars(
        sa.select(results.c.recorded_at).where(results.c.patient == patient)
    )
    moments = {*map(_utc, theirs), *(_utc(row.recorded_at) for row in rows)}
    moments |= {v.graded_at for v in history if v.graded_at and v.patient == patient}
    before: dict[str, Event] = {}
    for moment in sorted({*moments, *_rule_changes(connection)}):
        decided, _ = visits_at(connection, moment, [patient], rules_at(connection, moment), history)
        then = {
            visit.visit_id: _picked(visit, (*_VISIT, "findings")) | {"graded": bool(visit.graded)}
            for visit in decided
        }
        for visit_id in sorted(before.keys() - then.keys()):
            yield {"time": moment, "event": "left_worklist", "visit_id": visit_id}
        for visit in decided:
            if (shown := then[visit.visit_id]) != before.get(visit.visit_id):
                yield {"time": moment, "event": "worklist", "result_id": visit.result_id} | shown
        before = then


def _rule_changes(connection: sa.Connection) -> Iterator[datetime]:
    query, last = sa.select(*runs.c["started_at", "fields", "urgent", "routine"]), None
    for started_at, *settings in connection.execute(query.order_by(runs.c.run_id)).all():
        if settings != last:
            yield _utc(started_at)
        last = settings


def _thresholds(record: Record, model_id: str) -> dict[str, Any] | None:
    """Release 0.2.0 kept no description of its models."""
    if not storage.exists(path := record.model_path(model_id)):
        return None
    point = json.loads(storage.read(path))["operating_point"]
    outputs = [output for output in point["outputs"] if output["learned"]]
    return {
        "clear_below": point["clear_below"],
        "thresholds": {output["name"]: output["threshold"] for output in outputs},
        "never_cleared_above": {
            o["name"]: o["clear_below"] for o in outputs if o["clear_below"] < 1
        },
    }


def _picked(source: Any, names: Sequence[str]) -> Event:
    return {name: getattr(source, name) for name in names}


def _utc(moment: datetime) -> datetime:
    """SQLite keeps no time zone."""
    return moment.replace(tzinfo=UTC)
