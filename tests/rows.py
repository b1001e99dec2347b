"""Commit made-up result rows through the real writer."""

import hashlib
from contextlib import closing
from datetime import UTC, datetime

from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.run import Run, now
from sslvnet.results.writer import Writer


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


def commit(out, db, *parts, at=None):
    record, run = Record(str(out)), Run(archive="/a", model_id="m")
    stamp = {"run_id": run.run_id, "model_id": "m", "screened_at": at or datetime.now(UTC)}
    run.started_at = stamp["screened_at"].isoformat()
    with exclusive(record) as hold, closing(Writer(record, hold, run, db)) as writer:
        for rows in parts:
            writer.commit([stamp | each for each in rows], [])
        run.outcome, run.rows_added, run.finished_at = (
            "clean",
            sum(map(len, parts)),
            at.isoformat() if at else now(),
        )
        writer.save_run()
        assert writer.settle() is None
    return writer.database
