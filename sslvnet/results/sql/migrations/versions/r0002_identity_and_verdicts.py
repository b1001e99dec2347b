"""Identity, grades, urgency, retakes and verdicts. Visits are regrouped, so rows load afresh."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_MOMENT = sa.DateTime(timezone=True)


def _columns(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]


def upgrade() -> None:
    for table in ("results", "visits", "parts"):
        op.execute(f"DELETE FROM {table}")
    shown = [
        *_columns(sa.BigInteger, "dr_grade"),
        *_columns(sa.Double, "prob_referable_dr"),
        *_columns(_TEXT, "eye_seen more_labels field camera issuer"),
        *_columns(_TEXT, "study_uid series_uid sop_uid sop_class_uid accession"),
        *_columns(_MOMENT, "written_at recorded_at"),
    ]
    added = {
        "results": [*shown, *_columns(_TEXT, "patient")],
        "visits": [
            *_columns(_TEXT, "urgency"),
            *_columns(sa.BigInteger, "dr_grade"),
            *_columns(_TEXT, "issuer patient camera model_id"),
            *_columns(sa.BigInteger, "graded"),
        ],
        "runs": [
            *_columns(sa.BigInteger, "moved"),
            *_columns(_TEXT, "device precision model manifest pattern"),
            *_columns(sa.BigInteger, "fields"),
            *_columns(_TEXT, "urgent routine"),
        ],
    }
    connection = op.get_bind()
    before = connection.execute(sa.text("SELECT * FROM current_results LIMIT 0")).keys()
    names = ", ".join([*before, *(column.name for column in shown)])
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    op.execute("UPDATE runs SET moved = 0")
    op.create_table(
        "retakes",
        *_columns(_TEXT, "visit_id site patient_id"),
        *_columns(sa.Date, "visit_date"),
        *_columns(_TEXT, "eye field reason uri"),
    )
    op.create_table(
        "verdicts",
        sa.Column("verdict_id", _TEXT, primary_key=True),
        *_columns(_TEXT, "visit_id patient site patient_id"),
        *_columns(sa.Date, "visit_date"),
        *_columns(_TEXT, "eye verdict findings grader note"),
        *_columns(_MOMENT, "graded_at"),
        *_columns(_TEXT, "photographs decision camera model_id"),
        *_columns(sa.Date, "graded_on"),
        *_columns(_TEXT, "source"),
    )
    op.create_table(
        "followed", sa.Column("name", _TEXT, primary_key=True), *_columns(_TEXT, "value")
    )
    for table, name, key in (
        ("results", "patient_key", "patient"),
        ("retakes", "visit", "visit_id"),
        ("verdicts", "patient_key", "patient"),
        ("verdicts", "visit", "visit_id"),
    ):
        op.create_index(f"{table}_by_{name}", table, [key], postgresql_using="hash")
    unread = sa.text("status <> 'screened' AND superseded = 0")
    op.create_index(
        "results_not_screened", "results", ["status"], sqlite_where=unread, postgresql_where=unread
    )
    for view, query in (
        ("current_results", f"SELECT {names} FROM results WHERE superseded = 0"),
        ("worklist", "SELECT * FROM visits ORDER BY priority DESC, result_id DESC"),
    ):
        # Replacing keeps the grants on a view, and users' own views over it.
        if connection.dialect.name == "sqlite":
            op.execute(f"DROP VIEW {view}")
            op.execute(f"CREATE VIEW {view} AS {query}")
        else:
            op.execute(f"CREATE OR REPLACE VIEW {view} AS {query}")
    if connection.dialect.name == "postgresql":
        _share_with_readers(connection)


def _share_with_readers(connection: sa.Connection) -> None:
    """Whoever may read `parts` has the reader's role, which needs the new tables too."""
    readers = connection.exec_driver_sql(
        "SELECT DISTINCT grantee::regrole::text FROM pg_class, aclexplode(relacl) "
        "WHERE oid = 'parts'::regclass AND privilege_type = 'SELECT' AND grantee <> 0"
    )
    for role in readers.scalars().all():
        grant = f"GRANT SELECT ON retakes, verdicts, followed TO {role}"
        connection.exec_driver_sql(grant.replace("%", "%%"))
