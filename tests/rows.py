"""Commit made-up result rows through the real writer."""

import hashlib

from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.run import Run, now
from sslvnet.results.sql.database import Database
from sslvnet.results.writer import Writer
from sslvnet.screening.row import Row


def row(name, decision, patient=None, eye=None, content=None, **more):
    screened = decision not in ("failed", "deferred", "skipped")
    return {
        "uri": f"/a/{name}",
        "source_version": "1:1",
        "content_hash": hashlib.sha256((content or name).encode()).hexdigest(),
        "status": "screened" if screened else decision,
        "decision": decision if screened else None,
        "labels": {"refer": ["glaucoma"], "no_finding": ["normal"]}.get(decision, [])
        if screened
        else None,
        "risk": {"refer": 0.9, "no_finding": 0.1}.get(decision, 0.5) if screened else None,
        "patient_id": patient,
        "eye": eye,
    } | more


def commit(out, db, *parts, at=None, **settings):
    """One clean run, with a part for each list of rows. Returns the database, caught up."""
    at = at or now()
    record, run = Record(str(out)), Run(archive="/a", model_id="m", started_at=at, **settings)
    stamp = {"run_id": run.run_id, "model_id": "m", "screened_at": at, "written_at": at}
    with exclusive(record) as hold:
        writer = Writer(record, hold)
        for rows in parts:
            writer.commit([Row(**stamp | each) for each in rows])
        run.outcome, run.rows_added, run.finished_at = "clean", sum(map(len, parts)), at
        record.write_run(run)
    database = Database(record, db)
    database.catch_up()
    return database
