"""The SQL tables and views, for SQLite and PostgreSQL alike. Their columns come from types."""

from dataclasses import fields
from types import UnionType
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from sslvnet.io.columns import schema_of
from sslvnet.results.run import Run
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.results.visits.decision import Visit
from sslvnet.results.visits.retakes import Retake
from sslvnet.screening.row import SCHEMA, Row

metadata = sa.MetaData()
JSON_COLUMNS = ("labels", "findings", "problems", "photographs")

# Keys compare by their bytes, which PostgreSQL does several times faster than by locale.
_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_UNREAD = sa.text("status <> 'screened' AND superseded = 0")
_TYPES: dict[Any, Any] = {
    pa.float64(): sa.Double(),
    pa.int64(): sa.BigInteger(),
    pa.date32(): sa.Date(),
    pa.timestamp("us", "UTC"): sa.DateTime(timezone=True),
}


def _columns(kind: Any, key: str = "", strict: bool = False, **types: Any) -> list[sa.Column[Any]]:
    """With `strict`, a field that cannot be None cannot be null."""
    return [
        sa.Column(
            field.name,
            types.get(field.name) or _TYPES.get(column.type, _TEXT),
            primary_key=field.name == key,
            nullable=field.name != key and (not strict or isinstance(field.type, UnionType)),
        )
        for field, column in zip(fields(kind), schema_of(kind), strict=True)
    ]


def _lookup(name: str, column: str) -> sa.Index:
    """A hash index takes a path of any length."""
    return sa.Index(name, column, postgresql_using="hash")


results = sa.Table(
    "results",
    metadata,
    sa.Column("id", _ID, primary_key=True, autoincrement=False),
    *_columns(Row),
    sa.Column("patient", _TEXT),
    sa.Column("visit_id", _TEXT),
    sa.Column("copy", _TEXT),
    sa.Column("superseded", sa.SmallInteger(), nullable=False),
    _lookup("results_by_uri", "uri"),
    _lookup("results_by_content", "content_hash"),
    _lookup("results_by_visit", "visit_id"),
    _lookup("results_by_patient", "patient_id"),
    _lookup("results_by_patient_key", "patient"),
    sa.Index("results_by_run", "run_id"),
    sa.Index("results_not_screened", "status", sqlite_where=_UNREAD, postgresql_where=_UNREAD),
)

visits = sa.Table(
    "visits",
    metadata,
    *_columns(Visit, "visit_id", strict=True, images=sa.Integer()),
    sa.Index("visits_by_priority", "priority", "result_id"),
    _lookup("visits_by_patient", "patient_id"),
    sa.Index("visits_by_run", "run_id"),
)

retakes = sa.Table("retakes", metadata, *_columns(Retake), _lookup("retakes_by_visit", "visit_id"))

verdicts = sa.Table(
    "verdicts",
    metadata,
    *_columns(Verdict, "verdict_id"),
    _lookup("verdicts_by_patient_key", "patient"),
    _lookup("verdicts_by_visit", "visit_id"),
)

runs = sa.Table("runs", metadata, *_columns(Run, "run_id"))

parts = sa.Table(
    "parts",
    metadata,
    sa.Column("number", _ID, primary_key=True, autoincrement=False),
    sa.Column("run_id", _TEXT),
)

followed = sa.Table(
    "followed",
    metadata,
    sa.Column("name", _TEXT, primary_key=True),
    sa.Column("value", _TEXT),
)
"""What else of the record the tables reflect: its rules, its verdicts and its erasures."""

# PostgreSQL lets a view grow only at its end.
_SHOWN = list(SCHEMA.names)
_SHOWN.insert(_SHOWN.index("retina") + 1, "visit_id")

VIEWS: dict[str, Any] = {
    "current_results": sa.select(*results.c[tuple(_SHOWN)]).where(results.c.superseded == 0),
    "worklist": sa.select(visits).order_by(visits.c.priority.desc(), visits.c.result_id.desc()),
}
