"""The first tables and views. A migration spells its columns out, so that it never changes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_MOMENT = sa.DateTime(timezone=True)
_DISEASES = "diabetic_retinopathy glaucoma cataract amd hypertension myopia other"


def _columns(kind: Any, names: str, prefix: str = "", **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(prefix + name, kind, **options) for name in names.split()]


def upgrade() -> None:
    shown = [
        *_columns(_TEXT, "uri source_version content_hash run_id model_id"),
        *_columns(_MOMENT, "screened_at"),
        *_columns(sa.BigInteger, "part"),
        *_columns(_TEXT, "status reason detail site patient_id"),
        *_columns(sa.Date, "visit_date"),
        *_columns(_TEXT, "eye naming decision labels"),
        *_columns(sa.Double, "risk quality uncertainty"),
        *_columns(sa.Double, f"normal {_DISEASES}", "prob_"),
        *_columns(sa.Double, f"normal {_DISEASES}", "uncertainty_"),
        *_columns(_TEXT, f"{_DISEASES} normal", "gradcam_"),
        *_columns(_TEXT, "retina visit_id"),
    ]
    op.create_table(
        "results",
        sa.Column("id", _ID, primary_key=True, autoincrement=False),
        *shown,
        sa.Column("copy", _TEXT),
        sa.Column("superseded", sa.SmallInteger, nullable=False),
    )
    op.create_table(
        "visits",
        sa.Column("visit_id", _TEXT, primary_key=True),
        *_columns(_TEXT, "site patient_id"),
        sa.Column("visit_date", sa.Date),
        sa.Column("decision", _TEXT, nullable=False),
        sa.Column("reason", _TEXT),
        sa.Column("risk", sa.Double),
        sa.Column("priority", sa.Double, nullable=False),
        sa.Column("findings", _TEXT, nullable=False),
        *_columns(_TEXT, "left_eye right_eye"),
        sa.Column("images", sa.Integer, nullable=False),
        sa.Column("worst_image", _TEXT, nullable=False),
        sa.Column("overlay", _TEXT),
        sa.Column("result_id", sa.BigInteger, nullable=False),
        sa.Column("run_id", _TEXT, nullable=False),
        sa.Column("screened_at", _MOMENT, nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("run_id", _TEXT, primary_key=True),
        *_columns(_MOMENT, "started_at finished_at"),
        *_columns(_TEXT, "outcome problems archive model_id"),
        *_columns(sa.BigInteger, "listed unchanged screened skipped failed deferred pending"),
        *_columns(sa.BigInteger, "refer review ungradable no_finding other_models rows_added"),
        *_columns(sa.Double, "seconds images_per_second"),
    )
    op.create_table(
        "parts",
        sa.Column("number", _ID, primary_key=True, autoincrement=False),
        sa.Column("run_id", _TEXT),
    )
    for table, name, column in (
        ("results", "uri", "uri"),
        ("results", "content", "content_hash"),
        ("results", "visit", "visit_id"),
        ("results", "patient", "patient_id"),
        ("visits", "patient", "patient_id"),
    ):
        op.create_index(f"{table}_by_{name}", table, [column], postgresql_using="hash")
    op.create_index("results_by_run", "results", ["run_id"])
    op.create_index("visits_by_run", "visits", ["run_id"])
    op.create_index("visits_by_priority", "visits", ["priority", "result_id"])
    names = ", ".join(column.name for column in shown)
    op.execute(f"CREATE VIEW current_results AS SELECT {names} FROM results WHERE superseded = 0")
    op.execute(
        "CREATE VIEW worklist AS SELECT * FROM visits ORDER BY priority DESC, result_id DESC"
    )
