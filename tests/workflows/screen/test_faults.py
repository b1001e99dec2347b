"""Nothing is lost to a database, a disk or a kill, and a bad night does not look like a good one."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

from sslvnet.cli.main import main
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.sql import follower
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.engine import parse_url
from sslvnet.workflows.verify import verify
from tests import nights
from tests.helpers import (
    SSLVNET,
    free_port,
    needs,
    parquet_rows,
    running,
    sql,
    wait_for,
    write_archive,
)
from tests.nights import SITES, decisions, put


@pytest.fixture
def archive(tmp_path):
    for name in ("north/1_left", "south/2_left"):
        put(tmp_path / "archive" / name, f"refer {name}")
    return tmp_path / "archive"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_of_two_new_outs_on_one_database_only_one_does_any_work(
    night, archive, tmp_path, db, monkeypatch
):
    db, together, claim = db or str(tmp_path / "shared.db"), threading.Barrier(2), Database.claim

    def claim_at_once(database):
        if not hasattr(database, "met"):
            database.met = together.wait(60)
        claim(database)

    monkeypatch.setattr(Database, "claim", claim_at_once)
    with ThreadPoolExecutor() as pool:
        runs = pool.map(
            lambda site: night(archive / site, tmp_path / site, db=db), ("north", "south")
        )
        won, lost = sorted(runs, key=lambda run: run["outcome"])
    assert (won["outcome"], lost["outcome"], lost["listed"]) == ("clean", "failed", 0)
    assert "its own database" in lost["problems"][0] and lost["report"] is None
    assert [row["uri"] for row in sql(won["out"], "SELECT uri FROM results", db)] == [
        row["uri"] for row in parquet_rows(won["out"])
    ]


@pytest.fixture(scope="module")
def own_server():
    """A PostgreSQL that no other test uses, and its URL."""
    programs = needs(max(Path("/usr/lib/postgresql").glob("*/bin"), default=None), "PostgreSQL")
    owner = {
        "user": "postgres" if os.geteuid() == 0 else None,
        "cwd": "/",
        "stderr": subprocess.DEVNULL,
    }
    with tempfile.TemporaryDirectory() as data:
        shutil.chown(data, owner["user"] or os.geteuid())
        create = [programs / "initdb", "-D", data, "-U", "me", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **owner)
        port = free_port()
        with running(
            [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", data], **owner
        ) as server:
            wait_for(
                lambda: (
                    subprocess.call([programs / "pg_isready", "-q", "-h", data, "-p", str(port)])
                    == 0
                )
            )
            yield psutil.Process(server.pid), f"postgresql://me@127.0.0.1:{port}/"


@pytest.mark.parametrize(
    ("frozen", "name"), [("the server", "postgres"), ("one connection", "template1")]
)
def test_a_frozen_postgresql_does_not_hold_the_run(
    night, archive, out, own_server, monkeypatch, frozen, name
):
    server, postgres, stopped = own_server[0], own_server[1] + name, []
    monkeypatch.setattr(follower, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(follower, "GRACE_SECONDS", 0)

    def freezing(order, address):
        for process in [server] * (frozen == "the server") + server.children():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGSTOP)
                stopped.append(process)
        return nights.stand_in(order)

    try:
        with monkeypatch.context() as patch:
            patch.setattr("sslvnet.cluster.pipeline.screen_files", freezing)
            first = night(
                archive, out, db=postgres, deadline=None if frozen == "the server" else "8s"
            )
        with exclusive(Record(str(out))):
            assert (first["screened"], first["outcome"]) == (2, "attention")
    finally:
        for process in stopped:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGCONT)
    assert "sql_behind" in first["problems"][0]
    assert night(archive, out, db=postgres)["report"] and len(decisions(out, postgres)) == 2


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused_before_any_work(
    night, archive, out, postgres, encoding
):
    name, admin = (
        parse_url(postgres).database,
        sa.create_engine(parse_url(postgres), isolation_level="AUTOCOMMIT"),
    )
    with admin.connect() as connection:
        connection.exec_driver_sql(
            f"CREATE DATABASE {name}x ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        )
        refused = night(archive, out, db=postgres + "x")
        connection.exec_driver_sql(f"DROP DATABASE {name}x WITH (FORCE)")
    admin.dispose()
    assert (refused["outcome"], refused["screened"]) == ("failed", 0)
    assert f"encoding {encoding}" in refused["problems"][0]


def test_results_can_be_read_from_a_read_only_mount(night, archive, out):
    night(archive, out)
    with closing(sqlite3.connect(out / "results.db")) as file:
        assert file.execute("PRAGMA journal_mode").fetchone() == ("delete",)
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, out]
    needs(
        shutil.which("unshare") and subprocess.run([*mounted, "true"]).returncode == 0,
        "mount namespaces",
    )
    for _ in ("with its own database", "without"):
        printed = subprocess.check_output(
            [*mounted, *SSLVNET, "results", "worklist", out, "--json"]
        )
        assert len(json.loads(printed)) == 2
        (out / "results.db").unlink(missing_ok=True)


@contextmanager
def mounted(image, folder):
    folder.mkdir(exist_ok=True)
    needs(
        subprocess.run(["mount", "-o", "loop,commit=600", image, folder]).returncode == 0,
        "loop mounts",
    )
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_power_cut_right_after_the_run_loses_no_picture(screen, tmp_path):
    disk, image = tmp_path / "disk", tmp_path / "disk.img"
    write_archive(tmp_path / "a", 8)
    subprocess.run([needs(shutil.which("mkfs.ext4"), "mkfs.ext4"), "-q", image, "32M"], check=True)
    with mounted(image, disk):
        screen(tmp_path / "a", disk / "out")
        shutil.copy(image, tmp_path / "cut.img")
    with mounted(tmp_path / "cut.img", disk):
        assert len(list(disk.glob("out/retinas/*/*.jpg"))) == len(parquet_rows(disk / "out")) == 8
        assert verify(str(disk / "out")).problems == []


def test_an_emptied_site_folder_needs_attention_until_it_is_dealt_with(night, archive, out):
    night(archive, out)
    os.rename(archive / "south", archive / "south-east")
    assert night(archive, out)["outcome"] == "clean"
    (archive / "north/1_left").unlink()
    for _ in range(2):
        assert night(archive, out)["problems"][0].startswith("source_emptied: the folder north")
    (archive / "north").rmdir()
    assert night(archive, out)["outcome"] == "clean" and len(decisions(out)) == 2


def test_a_site_that_vanishes_deeper_down_is_told_once(night, tmp_path, out):
    for site in ("north", "south"):
        put(tmp_path / f"a/2026/{site}/1_left", f"refer {site}")
    night(tmp_path / "a", out, pattern=SITES.replace("^", "^2026/", 1))
    shutil.rmtree(tmp_path / "a/2026/south")
    assert "the site south" in night(tmp_path / "a", out)["problems"][0]
    assert night(tmp_path / "a", out)["outcome"] == "clean"


def test_one_broken_link_does_not_spoil_every_quiet_night_but_many_do(screen, tmp_path, out):
    write_archive(tmp_path / "a", 2)
    (tmp_path / "a/link.jpg").symlink_to(tmp_path / "nowhere")
    assert [screen(tmp_path / "a", out)["outcome"] for _ in range(2)] == ["clean"] * 2
    for number in range(5):
        (tmp_path / f"a/link{number}.jpg").symlink_to(tmp_path / "nowhere")
    assert [screen(tmp_path / "a", out)["outcome"] for _ in range(2)] == ["attention"] * 2


def test_a_killed_run_records_the_rows_that_it_committed(night, archive, out, db, monkeypatch):
    write_run = Record.write_run

    def die_after_a_part(record, run):
        if run.rows_added:
            raise KeyboardInterrupt
        write_run(record, run)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Record, "write_run", die_after_a_part)
        night(archive, out, db=db)
    night(archive, out, db=db)
    killed = sql(out, "SELECT outcome, rows_added, refer, pending FROM runs ORDER BY run_id", db)[0]
    assert tuple(killed.values()) == ("interrupted", 2, 2, 0)


def test_a_damaged_run_file_is_named_in_one_line(night, archive, out, capsys):
    night(archive, out)
    (path,) = (out / "runs").iterdir()
    path.write_text("")
    capsys.readouterr()
    for command in (["screen", str(archive), "--out", str(out)], ["results", "runs", str(out)]):
        assert main(command) == 2
        assert capsys.readouterr().err == (
            f"sslvnet: {path} is damaged. Restore it, or delete it: it holds no results.\n"
        )
    path.unlink()
    assert night(archive, out)["outcome"] == "clean"


def test_a_bug_fails_the_run_and_keeps_its_traceback(night, archive, out, monkeypatch):
    monkeypatch.setattr("sslvnet.cluster.pipeline.screen_files", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        night(archive, out)
    assert Record(str(out)).last_run().outcome == "failed"
