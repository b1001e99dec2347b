"""Nights with a stand-in for the workers, so that a test can choose what each file shows.

A file's text is its decision, or `cut` for a damaged one, and then anything that sets it apart.
"""

import hashlib
import os
import time
from datetime import UTC, datetime
from pathlib import Path

from sslvnet.io import storage
from sslvnet.io.columns import from_table, to_table
from sslvnet.screening.order import Work
from sslvnet.screening.row import KNOWN, Row
from sslvnet.screening.statuses import DECISIONS
from tests.helpers import sql

YEAR = 365 * 24 * 3600
NOW = int(time.time())
SITES = r"^(?P<site>[^/]+)/(?:.*/)?(?P<patient>\d+)_(?P<eye>left|right)(?:_(?P<field>macula|disc))?"


def put(path, text, age=0):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (NOW - age, NOW - age))


def stand_in(order, address=None):
    for table in order.work:
        for work in from_table(Work, table):
            yield to_table(Row, [_read(work, order)])


def _read(work, order):
    row = Row(work.uri, work.version, written_at=datetime.fromtimestamp(work.modified, UTC))
    try:
        data = storage.read(work.uri)
    except FileNotFoundError:
        row.status, row.reason = "deferred", "missing"
        return row
    row.content_hash, kind = hashlib.sha256(data).hexdigest(), data.decode().split()[0]
    if row.content_hash in order.known:
        row.status = KNOWN
    elif kind == "cut":
        row.status, row.reason = "failed", "truncated"
    elif kind not in DECISIONS:
        row.status, row.reason = "skipped", "sidecar"
    else:
        row.decision, row.reason = kind, {"review": "unsure", "ungradable": "blurred"}.get(kind)
        row.labels = {"refer": ["glaucoma"], "no_finding": ["normal"]}.get(kind, [])
        row.risk = {"refer": 0.9, "no_finding": 0.1}.get(kind, 0.5)
        row.retina = f"{order.out}/retinas/{row.content_hash[:2]}/{row.content_hash[:32]}.jpg"
        storage.write(row.retina, b"\xff\xd8\xff\xd9", durable=False)
    return row


def decisions(out, db=None):
    """Each visit's patient and decision, sorted."""
    visits = sql(out, "SELECT * FROM worklist", db)
    return sorted((visit["patient_id"] or "", visit["decision"]) for visit in visits)
