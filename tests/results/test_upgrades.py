"""`released/` holds an archive, and the OUT that version 0.2.0 wrote from it with a --pattern."""

import json
import shlex
import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from sslvnet.cli.commands.jobs import job_of
from sslvnet.cli.main import main
from sslvnet.cli.parser import build_parser
from sslvnet.results.record import Record
from sslvnet.results.sql import migrations
from sslvnet.results.sql.database import Database
from sslvnet.workflows.jobs import JOBS
from sslvnet.workflows.verify import verify
from tests.helpers import parquet_rows, sql
from tests.nights import SITES, decisions


@pytest.fixture
def out(tmp_path, db):
    shutil.copytree(Path(__file__).with_name("released"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "archive/north_2").rename(tmp_path / "archive/North")
    if db:
        copy_to_postgresql(tmp_path / "out", db)
    return tmp_path / "out"


def copy_to_postgresql(out, db):
    database = Database(Record(str(out)), db)
    with database.connect() as connection, closing(sqlite3.connect(out / "results.db")) as old:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "0001")
        for table in ("results", "visits", "runs", "parts"):
            for row in old.execute(f"SELECT * FROM {table}"):
                connection.exec_driver_sql(
                    f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row
                )
        connection.exec_driver_sql("CREATE VIEW mine AS SELECT patient_id FROM worklist")
    database.engine.dispose()


def test_it_migrates_in_place_with_every_row_kept(out, db):
    files = {path: path.read_bytes() for path in out.glob("r*s/*.*")}
    before = {
        table: sql(out, f"SELECT * FROM {table} ORDER BY 1", db) for table in ("results", "runs")
    }
    assert len(before["results"]) == 6 and len(decisions(out, db)) == 4
    assert main(["report", str(out), *(["--db", db] if db else [])]) == 0
    for table, rows in before.items():
        kept = [name for name in rows[0] if name != "visit_id"]
        after = sql(out, f"SELECT {', '.join(kept)} FROM {table} ORDER BY 1", db)
        assert after == [{name: row[name] for name in kept} for row in rows]
    # Sites now compare without regard to case.
    assert decisions(out, db) == [("1", "no_finding"), ("2", "review"), ("3", "ungradable")]
    assert {path: path.read_bytes() for path in files} == files
    assert verify(str(out), db).problems == []


@pytest.mark.parametrize("pattern", [SITES, None])
def test_a_later_night_carries_its_results_and_keeps_their_identities(
    screen, out, db, real_models, pattern
):
    archive, model = out.parent / "archive", real_models[0].location
    later = screen(archive, out, db=db, model=model, pattern=pattern)
    assert (later["screened"], later["moved"], later["outcome"]) == (0, 4, "clean")
    assert decisions(out, db) == [("1", "no_finding"), ("2", "review"), ("3", "ungradable")]
    assert screen(archive, out, db=db, model=None, rescreen=True)["screened"] == 4
    assert [v["site"].lower() for v in sql(out, "SELECT site FROM worklist", db)] == [
        "north"
    ] * 2 + ["south"]
    count = duckdb.sql(f"SELECT count(decision) FROM read_parquet('{out}/results/*.parquet')")
    assert (
        count.fetchall()[0] == (sum(bool(row["decision"]) for row in parquet_rows(out)),) == (12,)
    )


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_reader_can_still_read(out, db, postgres, capsys):
    role = f"r{uuid.uuid4().hex}"
    with Database(Record(str(out)), postgres).connect() as connection:
        connection.exec_driver_sql(f"CREATE ROLE {role} LOGIN PASSWORD 'reader'")
        connection.exec_driver_sql(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    assert main(["results", "runs", str(out), "--db", postgres]) == 0
    capsys.readouterr()
    reader = sa.make_url(postgres).set(username=role, password="reader").render_as_string(False)
    assert main(["results", "worklist", str(out), "--retakes", "--json", "--db", reader]) == 0
    assert [retake["patient_id"] for retake in json.loads(capsys.readouterr().out)] == ["3"]


def test_what_its_docs_showed_still_works(out, db, monkeypatch):
    documented = json.loads((out.parent / "documented.json").read_text())
    monkeypatch.chdir(out.parent)
    monkeypatch.setenv("SSLVNET_DB", db or "")
    exec("\n".join(documented["imports"]), {})
    for words in map(shlex.split, documented["commands"]):
        arguments = build_parser().parse_args(words)
        if arguments.command in JOBS:
            job_of(arguments)
        elif arguments.command in ("results", "report"):
            assert main(words) == 0, words
    answers = [
        duckdb.sql(query).fetchall() if "read_parquet" in query else sql(out, query, db)
        for query in documented["queries"]
    ]
    assert [len(rows) for rows in answers] == [0, 1, 0, 1, 0, 2]
