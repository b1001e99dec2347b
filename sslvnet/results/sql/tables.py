"""The SQL tables and views, for SQLite and PostgreSQL alike."""

from dataclasses import fields
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from sslvnet.results.run import Run
from sslvnet.screening.row import SCHEMA

metadata = sa.MetaData()
JSON_COLUMNS = ("labels", "findings", "problems")

_MOMENT = sa.DateTime(timezone=True)
# Keys compare by their bytes, which PostgreSQL does several times faster than by locale.
_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TYPES: dict[Any, Any] = {
    pa.float64(): sa.Double(),
    pa.int64(): sa.BigInteger(),
    pa.date32(): sa.Date(),
    pa.timestamp("us", "UTC"): _MOMENT,
}

results = sa.Table(
    "results",
    metadata,
    sa.Column("id", _ID, primary_key=True, autoincrement=False),
    *(sa.Column(column.name, _TYPES.get(column.type, _KEY)) for column in SCHEMA),
    sa.Column("visit_id", _KEY),
    sa.Column("copy", _KEY),
    sa.Column("superseded", sa.SmallInteger(), nullable=False),
    # A hash index takes a path of any length.
    sa.Index("results_by_uri", "uri", postgresql_using="hash"),
    sa.Index("results_by_content", "content_hash", postgresql_using="hash"),
    sa.Index("results_by_visit", "visit_id", postgresql_using="hash"),
    sa.Index("results_by_patient", "patient_id", postgresql_using="hash"),
    sa.Index("results_by_run", "run_id"),
)

visits = sa.Table(
    "visits",
    metadata,
    sa.Column("visit_id", _KEY, primary_key=True),
    sa.Column("site", _KEY),
    sa.Column("patient_id", _KEY),
    sa.Column("visit_date", sa.Date()),
    sa.Column("decision", _KEY, nullable=False),
    sa.Column("reason", _KEY),
    sa.Column("risk", sa.Double()),
    sa.Column("priority", sa.Double(), nullable=False),
    sa.Column("findings", _KEY, nullable=False),
    sa.Column("left_eye", _KEY),
    sa.Column("right_eye", _KEY),
    sa.Column("images", sa.Integer(), nullable=False),
    sa.Column("worst_image", _KEY, nullable=False),
    sa.Column("overlay", _KEY),
    sa.Column("result_id", sa.BigInteger(), nullable=False),
    sa.Column("run_id", _KEY, nullable=False),
    sa.Column("screened_at", _MOMENT, nullable=False),
    sa.Index("visits_by_priority", "priority", "result_id"),
    sa.Index("visits_by_patient", "patient_id", postgresql_using="hash"),
    sa.Index("visits_by_run", "run_id"),
)

_RUN_TYPES: dict[Any, Any] = {int: sa.BigInteger(), float: sa.Double()}
runs = sa.Table(
    "runs",
    metadata,
    *(
        sa.Column(
            f.name,
            _MOMENT if f.name.endswith("_at") else _RUN_TYPES.get(f.type, _KEY),
            primary_key=f.name == "run_id",
        )
        for f in fields(Run)
    ),
)

parts = sa.Table(
    "parts",
    metadata,
    sa.Column("number", _ID, primary_key=True, autoincrement=False),
    sa.Column("run_id", _KEY),
)

VIEWS: dict[str, Any] = {
    "current_results": sa.select(*results.c[tuple(SCHEMA.names)], results.c.visit_id).where(
        results.c.superseded == 0
    ),
    "worklist": sa.select(visits).order_by(visits.c.priority.desc(), visits.c.result_id.desc()),
}
