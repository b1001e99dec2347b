"""Erase one patient from an OUT and its database."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sslvnet.errors import Outage
from sslvnet.io import storage
from sslvnet.report.morning import write_report
from sslvnet.results.erasure import files, sql
from sslvnet.results.erasure.plan import Plan, unfinished_plan
from sslvnet.results.erasure.survey import out_of_reach, survey
from sslvnet.results.lock import Hold, exclusive
from sslvnet.results.record import existing_record
from sslvnet.results.sql.database import Database, cached_file, default_file
from sslvnet.results.sql.engine import Unreachable
from sslvnet.results.writer import Writer

_FILE_STEPS = (
    files.remove_report,
    files.remove_pictures,
    files.close_uncovered,
    files.remove_results,
    files.remove_stamps,
    files.remove_verdicts,
    files.reword_runs,
    files.publish,
)


def erase(
    out: str,
    patient_id: str,
    db: str | None = None,
    *,
    site: str | None = None,
    confirm: Callable[[dict[str, Any]], bool],
) -> dict[str, Any]:
    """`confirm` is shown what will go. An erasure that was cut short is finished first, unasked."""
    record, patient_id = existing_record(out), patient_id.strip()
    database = Database(record, db)
    with exclusive(record) as night, exclusive(record, "verdicts") as grading:
        # It closes a killed run, whose counts are in a part that may not stay the last.
        Writer(record, night)
        if plan := unfinished_plan(record):
            _carry_out(database, plan, (night, grading))
            if (plan.patient_id, plan.site) == (patient_id, site):
                return {"erased": True, "resumed": True, "out_of_reach": out_of_reach(database)}
        database.catch_up()
        sql.require_owner(database)
        plan, summary = survey(database, patient_id, site)
        summary["out_of_reach"] = out_of_reach(database)
        if not confirm(summary):
            return {"erased": False} | summary
        night.check()
        plan.save(record)
        _carry_out(database, plan, (night, grading))
    return {"erased": True} | summary


def _carry_out(database: Database, plan: Plan, holds: tuple[Hold, ...]) -> None:
    record = database.record
    for step in _FILE_STEPS:
        for hold in holds:
            hold.check()
        step(record, plan)
    try:
        sql.delete_rows(database, plan)
        sql.require_owner(database)
        sql.compact(database)
    except Outage as error:
        raise Unreachable(f"The erasure is unfinished. Run it again after this: {error}") from None
    copies = {default_file(record)} if storage.is_local(record.out) else set()
    # A user who can have no cache folder has no copy in it.
    with suppress(OSError):
        copies.add(cached_file(record))
    for unused in copies - {str(database)}:
        for ending in ("", "-journal", "-wal", "-shm"):
            files.remove(unused + ending)
    if plan.had_report:
        write_report(database)
    files.remove(record.erasing)
