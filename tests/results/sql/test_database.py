import csv
import json
from datetime import UTC, date, datetime

import openpyxl
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sslvnet.cli.main import main
from sslvnet.results.record import Record
from sslvnet.results.sql import bulk, load, tables
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.migrations import VERSION_TABLE
from tests.helpers import sql
from tests.rows import commit, row

AWKWARD = ["<script>", "=1+1", "'; --", '"a",\nb', "\\N", "%s :x", "007", "\x1b[2J"]


@pytest.fixture
def results(tmp_path, db, capsys):
    """Runs `sslvnet results ACTION OUT ...` on two nights of rows."""
    old = [row(name, "refer", name, "left", visit_date=date(2026, 1, 2)) for name in AWKWARD]
    commit(tmp_path, db, old, at=datetime(2026, 1, 3, 23, 30, tzinfo=UTC))
    commit(
        tmp_path,
        db,
        [
            row("new", "no_finding", site="Zürich.(1)"),
            row("007", "review", "007", content="x"),
            row("bad", "failed"),
        ],
    )

    def run(action, *arguments, code=0):
        assert (
            main(
                [
                    "results",
                    action,
                    str(tmp_path),
                    *map(str, arguments),
                    *(["--db", db] if db else []),
                ]
            )
            == code
        )
        return capsys.readouterr().out

    return run


def test_the_migrations_build_the_declared_tables(tmp_path, db):
    with commit(tmp_path, db).connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        for name, view in tables.VIEWS.items():
            assert (
                list(connection.execute(sa.text(f"SELECT * FROM {name}")).keys())
                == view.selected_columns.keys()
            )


def test_rebuild_recreates_the_same_tables(results, tmp_path, db):
    def dump():
        return [
            sql(tmp_path, f"SELECT * FROM {name} ORDER BY 1", db) for name in tables.metadata.tables
        ]

    before = dump()
    assert len(sql(tmp_path, "DELETE FROM visits RETURNING visit_id", db)) == 10
    results("rebuild")
    assert dump() == before and len(before[0]) == 11


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--decision", "review", "--decision", "no_finding"], 2),
        (["--label", "glaucoma"], 7),
        (["--run", "last"], 3),
        (["--until", "2026-01-03"], 7),
        (["--since", "2026-01-04"], 3),
        (["--patient", "'; --"], 1),
        (["--site", " zÜrich.(1)"], 1),
        (["--limit", "2"], 2),
    ],
)
def test_filters(results, flags, expected):
    for action in ("query", "worklist"):
        assert len(json.loads(results(action, "--json", *flags))) == expected


def test_queries_can_only_read(results, tmp_path, db):
    found = results(
        "query", "SELECT count(*) AS n FROM current_results WHERE uri LIKE '%s :x';", "--json"
    )
    assert json.loads(found) == [{"n": 1}]
    for statement in (
        "DELETE FROM results",
        "SELECT 1; COMMIT; DELETE FROM results",
        "WITH gone AS (DELETE FROM results RETURNING id) SELECT * FROM gone",
        "PRAGMA user_version = 3",
        f"VACUUM INTO '{tmp_path}/copy'",
        "SELECT nothing",
    ):
        results("query", statement, code=2)
    assert (
        len(sql(tmp_path, "SELECT * FROM results", db)) == 11 and not (tmp_path / "copy").exists()
    )


def test_text_stays_text(results, tmp_path):
    assert "\x1b" not in results("worklist") + results("query") + results("runs")
    for suffix in ("csv", "xlsx", "parquet"):
        results(
            "export", "--table", "history", "--decision", "refer", "--to", tmp_path / f"e.{suffix}"
        )
    exported = pq.read_table(tmp_path / "e.parquet").to_pylist()
    assert [r["patient_id"] for r in exported] == AWKWARD
    assert (exported[0]["labels"], exported[0]["visit_date"]) == (["glaucoma"], date(2026, 1, 2))
    assert exported[0]["screened_at"] == datetime(2026, 1, 3, 23, 30, tzinfo=UTC)
    with open(tmp_path / "e.csv", newline="") as file:
        assert [r["patient_id"] for r in csv.DictReader(file)] == [
            text.replace("=", "'=") for text in AWKWARD
        ]
    columns = {
        column[0].value: column[1:]
        for column in openpyxl.load_workbook(tmp_path / "e.xlsx").active.columns
    }
    assert [(cell.value, cell.data_type) for cell in columns["patient_id"][:-1]] == [
        (text, "s") for text in AWKWARD[:-1]
    ]


def test_an_empty_export_keeps_its_header_and_a_wrong_out_is_an_error(results, tmp_path):
    results("export", "--table", "worklist", "--patient", "nobody", "--to", tmp_path / "e.csv")
    assert (tmp_path / "e.csv").read_text().startswith('"visit_id"')
    results("export", "--to", tmp_path / "results/x.parquet", code=2)
    assert (
        main(["results", "runs", str(tmp_path / "typo")]) == 2 and not (tmp_path / "typo").exists()
    )


def test_flags_may_come_before_the_sql_and_a_misspelt_label_is_refused(results):
    assert json.loads(results("query", "--json", "SELECT 1 AS one")) == [{"one": 1}]
    results("worklist", "--label", "glacoma", code=2)


def test_postgresql_plans_each_lookup_for_its_own_list(tmp_path, postgres):
    """A plan for any list compares every row with every item, so takes the square of the time."""
    commit(tmp_path, postgres, [row(str(n), "refer", str(n)) for n in range(2000)])
    database, uris = Database(Record(str(tmp_path)), postgres), list(map(str, range(500)))
    with database.connect() as connection:
        for _ in range(20):
            load.read_images(connection, bulk.among(connection, tables.results.c.uri, uris))
        query = "SELECT sum(generic_plans), sum(custom_plans) FROM pg_prepared_statements"
        generic, custom = connection.exec_driver_sql(query).one()
    database.engine.dispose()
    assert (generic, custom > 10) == (0, True)
