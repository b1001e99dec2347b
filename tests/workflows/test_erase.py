import hashlib
import io
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from sslvnet.cli.main import main
from sslvnet.errors import Busy, Outage, UserError
from sslvnet.io import storage
from sslvnet.report.morning import write_report
from sslvnet.results.erasure import files
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.sql.database import Database, cached_file
from sslvnet.results.sql.engine import Server
from sslvnet.screening.identity import patient_key
from sslvnet.workflows import erase as workflow
from sslvnet.workflows.retract import retract
from sslvnet.workflows.verify import verify
from tests.grading import send, sheet, visit
from tests.helpers import ROOT, encode, needs, parquet_rows, sql, variant
from tests.rows import commit, row

ID = "ZQ70413"


class Killed(BaseException):
    pass


def erase(out, db=None, patient=ID, **options):
    return workflow.erase(str(out), patient, db, confirm=lambda _: True, **options)


def contents(out):
    files = storage.filesystem(str(out))
    return {path: files.cat_file(path) for path in files.find(str(out))}


def haystacks(out, db):
    """Every file's name and bytes, Parquet decoded too, and all that the database holds."""
    stored = contents(out)
    if not db and not storage.is_local(str(out)):
        stored |= contents(cached_file(Record(out)))
    for path, data in stored.items():
        yield path, path.removeprefix(str(out)).encode() + data
        if path.endswith(".parquet"):
            yield path, repr(pq.read_table(pa.BufferReader(data)).to_pylist()).encode()
    if db:
        dump = [needs(shutil.which("pg_dump"), "pg_dump"), db]
        yield "dump", subprocess.run(dump, check=True, capture_output=True).stdout
        yield "statistics", repr(sql(out, "SELECT s::text FROM pg_stats s", db)).encode()
        _checkpoint(db)
        pages = (
            "SELECT relname, pg_read_binary_file(pg_relation_filepath(oid)) AS data FROM pg_class "
            "WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"
        )
        yield from ((each["relname"], each["data"]) for each in sql(out, pages, db))


def _checkpoint(db):
    server = Server(db)
    with server.connect() as connection:
        connection.exec_driver_sql("CHECKPOINT")
    server.engine.dispose()


def traces(out, db, *needles):
    return {where for where, data in haystacks(out, db) if any(n.encode() in data for n in needles)}


def tables(out, db, ids=True):
    """What SQL holds. A fresh load numbers the rows anew."""
    hidden = {} if ids else dict.fromkeys(("id", "result_id"))
    return {
        name: sorted((r | hidden for r in sql(out, f"SELECT * FROM {name}", db)), key=repr)
        for name in ("current_results", "visits", "retakes", "verdicts")
    }


def assert_as_rebuilt(out, db):
    before = tables(out, db, ids=False)
    Database(Record(str(out)), db).rebuild()
    assert tables(out, db, ids=False) == before


def photograph(path, number):
    data = encode(variant(number))
    storage.write(str(path), data, durable=False)
    return hashlib.sha256(data).hexdigest()[:32]


def test_in_a_folder(tmp_path, screen, db):
    no_trace_stays_and_no_night_brings_one_back(str(tmp_path / "out"), tmp_path, screen, db)


def test_on_s3(bucket, tmp_path, screen, db):
    no_trace_stays_and_no_night_brings_one_back(f"{bucket}/out", tmp_path, screen, db)


def no_trace_stays_and_no_night_brings_one_back(out, tmp_path, screen, db):
    archive = tmp_path / "archive"
    names = (f"{ID}_left.jpg", "55_right.jpg", f"{ID}_left_b.jpg", "1_left.jpg", "1_right.jpg")
    hashes = [photograph(archive / name, n) for n, name in enumerate(names)][:3]
    shutil.copy(archive / names[0], archive / "unnamed copy.jpg")
    (archive / f"letter {ID}.pdf").write_bytes(b"%PDF-1.4")
    (archive / f"{ID}_right_c.jpg").write_bytes(b"")
    screen(archive, out, db=db)
    (archive / names[1]).rename(archive / f"{ID}_right.jpg")
    os.utime(archive / names[0], (1e9, 1e9))
    screen(archive, out, db=db)
    lines = sheet(out, tmp_path, db)
    for note in (f"sister of {ID}", "plain"):
        send(out, tmp_path, [line | {"verdict": "refer", "note": note} for line in lines], db)
    retract(out, db, [str(archive / names[2])], "blurred")
    needles = ID, patient_key(None, None, ID), *hashes
    others = {k: [r for r in rows if r["patient_id"] == "1"] for k, rows in tables(out, db).items()}
    found = " ".join(traces(out, db, *needles))
    assert all(
        place in found for place in ("results/", "verdicts/", "retinas/", "versions/", "report/")
    )

    done = erase(out, db)
    assert (done["visits"], done["verdicts"], len(done["files"])) == (1, 1, 7)
    assert not traces(out, db, *needles)
    assert tables(out, db) == others
    assert set(Record(out).erasures.note(1)) == {"erased_at", "results", "pictures"}
    assert not verify(out, db).problems

    assert screen(archive, out, db=db)["rows_added"] == 0
    archive = archive.rename(tmp_path / "moved")
    screen(archive, out, db=db, rescreen=True)
    assert_as_rebuilt(out, db)
    assert not traces(out, db, *needles)


def populated(out, db):
    """With every kind of trace, and a stranger's old result under one of the patient's names."""
    mine, stranger = visit(ID, "refer"), row("camera/0001.jpg", "refer", "2", "left", "older")
    database = commit(out, db, [*mine, *visit("1", "review"), stranger])
    replacing = row("camera/0001.jpg", "review", ID, "left")
    commit(out, db, [replacing], problems=[f"failed: /a/x/{ID}_left.jpg"])
    hashes = [each["content_hash"][:32] for each in (*mine, replacing)]
    for name in ("retinas/{}/{}.jpg", "gradcam/m/{}/{}-amd.jpg", "gradcam/old/{}/{}-other.jpg"):
        storage.write(f"{out}/{name.format(hashes[0][:2], hashes[0])}", b"x", durable=False)
    write_report(database)
    return database, [ID, *hashes]


@contextmanager
def dying(monkeypatch, steps):
    """The process ends at its nth change to a file or visit to the database."""
    left = iter(range(steps, -1, -1))

    def mortal(function):
        def call(*arguments, **options):
            if not next(left, 0):
                raise Killed
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for owner, name in ((storage, "write"), (files, "remove"), (Database, "writing")):
            patch.setattr(owner, name, mortal(getattr(owner, name)))
        patch.setattr(workflow.sql, "compact", mortal(workflow.sql.compact))
        yield


def test_a_kill_at_any_step_is_finished_by_the_same_command(tmp_path, db, monkeypatch):
    clean, out = tmp_path / "clean", tmp_path / "out"
    _, needles = populated(clean, None)
    send(clean, tmp_path, [line | {"verdict": "refer"} for line in sheet(clean, tmp_path)])
    for steps in count(1):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(clean, out)
        if db:
            Database(Record(str(out)), db).rebuild()
        try:
            with dying(monkeypatch, steps):
                erase(out, db)
            break
        except Killed:
            for command in (["verify"], ["results", "worklist"]):
                assert main([*command, str(out), *["--db", db] * bool(db)]) == 2
            assert erase(out, db)["resumed"]
        assert not traces(out, db, *needles)
        assert [r["patient_id"] for r in sql(out, "SELECT * FROM worklist", db)] == ["1"]
        assert Record(str(out)).erasures.numbers() == [1] and (out / "report/index.html").exists()
        assert len(sql(out, "SELECT * FROM results WHERE status = 'gone'", db)) == 1
    assert steps > 15
    assert_as_rebuilt(out, db)


def test_a_killed_erasure_on_s3_stops_nights_until_it_is_finished(
    bucket, tmp_path, monkeypatch, screen
):
    out = f"{bucket}/out"
    _, needles = populated(out, None)
    with dying(monkeypatch, 8), pytest.raises(Killed):
        erase(out)
    with pytest.raises(UserError, match="unfinished"):
        screen(tmp_path, out)
    erase(out)
    assert not traces(out, None, *needles)


def test_it_shows_and_asks_first(tmp_path, monkeypatch, capsys):
    populated(tmp_path, None)
    (tmp_path / "work.xlsx").touch()
    command, before = ["erase", str(tmp_path), "--patient", ID], traces(tmp_path, None, ID)
    for answer in ("", "n\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert main(command) == 2 and traces(tmp_path, None, ID) == before
        shown = capsys.readouterr().out
        assert all(text in shown for text in (f"{ID}_left.jpg", "archive", "backups", "work.xlsx"))
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    assert main(command) == 0 and not traces(tmp_path, None, ID)
    assert main([*command, "--yes"]) == 2


def test_one_id_at_two_sites_needs_the_site(tmp_path, db):
    rows = visit(ID, site="North") + visit(ID, site="south") + [row(f"south/{ID}.pdf", "skipped")]
    commit(tmp_path, db, rows)
    with pytest.raises(UserError, match=r"'North' and 'south'.*--site"):
        erase(tmp_path, db)
    assert f"/a/south/{ID}.pdf" in erase(tmp_path, db, site="north")["namesakes"]
    assert [r["uri"] for r in sql(tmp_path, "SELECT uri FROM results ORDER BY id", db)] == [
        each["uri"] for each in rows[2:]
    ]


def test_a_site_that_was_filled_in_later_makes_no_second_patient(tmp_path):
    rows = [*visit(ID), row(f"x/{ID}_left_b.jpg", "deferred", ID, content_hash=None)]
    commit(tmp_path, None, rows, [each | {"site": "north"} for each in rows])
    erase(tmp_path)
    assert not traces(tmp_path, None, ID)


def test_a_photograph_that_another_patient_needs_stays(tmp_path, screen):
    archive, out = tmp_path / "archive", tmp_path / "out"
    shared = photograph(archive / f"{ID}_left.jpg", 0)
    photograph(archive / "1_left.jpg", 0)
    given_away = photograph(archive / f"{ID}_right.jpg", 1)
    (archive / "manifest.csv").write_text(f"image,patient\n{ID}_right.jpg,2\n")
    screen(archive, out)
    screen(archive, out, manifest=str(archive / "manifest.csv"))
    assert sql(out, "SELECT reason FROM visits WHERE patient_id = '1'") == [
        {"reason": "duplicate_image"}
    ]
    done = erase(out)
    assert (done["shared_photographs"], done["namesakes"]) == (2, [f"{archive}/{ID}_right.jpg"])
    assert {path.stem for path in out.glob("retinas/*/*")} == {shared, given_away}
    photograph(archive / f"{ID}_right.jpg", 1)
    screen(archive, out, rescreen=True)
    visits = sql(out, "SELECT patient_id, reason FROM visits ORDER BY 1")
    assert [each["patient_id"] for each in visits] == ["1", "2"]
    assert visits[0]["reason"] != "duplicate_image" and not verify(str(out)).problems


def test_a_file_that_no_night_had_read_stays_out_but_a_new_visit_comes_in(tmp_path, screen):
    archive, out = tmp_path / "archive", tmp_path / "out"
    hashes = [photograph(archive / f"{ID}_{eye}.jpg", len(eye)) for eye in ("left", "right")]
    screen(archive, out, limit=1)
    erase(out)
    screen(archive, out)
    assert not traces(out, None, ID, *hashes)
    photograph(archive / f"later/{ID}_left.jpg", 9)
    assert screen(archive, out)["rows_added"] == 1


def test_the_id_leaves_others_texts_but_a_number_takes_no_strangers_photograph(tmp_path, db):
    wrong = row("1.jpg", "refer", "1") | {"status": "retracted", "detail": "not 0001234's brother"}
    commit(tmp_path, db, [*visit("0001234"), wrong, row("IMG_0001234.jpg", "refer")])
    assert erase(tmp_path, db, "0001234")["namesakes"] == ["/a/IMG_0001234.jpg"]
    for _ in range(2):
        kept = sql(tmp_path, "SELECT uri, detail FROM results ORDER BY id", db)
        assert [r["detail"] for r in kept] == ["not [erased]'s brother", None]
        assert_as_rebuilt(tmp_path, db)


@pytest.mark.parametrize("seed", range(8))
def test_nobody_else_loses_or_regains_a_result(tmp_path, seed):
    rng, last, people = random.Random(seed), {}, (ID, ID, "1", "2", None)
    for _ in range(8):
        rows = {}
        for name in rng.sample(range(8), 3):
            made = row(f"{name}.jpg", "refer", rng.choice(people), "left", f"c{rng.randrange(8)}")
            ending = name in last and rng.random() < 0.3
            rows[name] = (
                last[name] | {"status": rng.choice(("moved", "retracted"))} if ending else made
            )
        last |= rows
        commit(tmp_path, None, list(rows.values()))
    query = "SELECT * FROM current_results WHERE patient_id IN ('1', '2') ORDER BY uri"
    before = sql(tmp_path, query)
    erase(tmp_path)
    assert sql(tmp_path, query) == before and not traces(tmp_path, None, ID)
    assert_as_rebuilt(tmp_path, None)


def test_an_out_of_the_first_release_keeps_its_other_rows_as_they_were(tmp_path):
    out = shutil.copytree(ROOT / "tests/results/released/out", tmp_path / "out")
    before = parquet_rows(out)
    hashes = [each["content_hash"][:32] for each in before if each["patient_id"] == "2"]
    assert {str(out / "results.db")} < traces(out, None, *hashes)
    erase(out, patient="2")
    assert not traces(out, None, *hashes, "2_left")
    assert parquet_rows(out) == [each for each in before if each["patient_id"] != "2"]


def test_other_sql_copies_forget_too(tmp_path, postgres):
    out = tmp_path / "out"
    _, needles = populated(out, None)
    elsewhere = Database(Record(str(out)), str(tmp_path / "copy.db"))
    elsewhere.catch_up()
    erase(out, postgres)
    elsewhere.catch_up()
    assert not traces(tmp_path, postgres, *needles)


def test_postgresql_keeps_no_statistics_and_waits_for_older_readers(
    tmp_path, postgres, monkeypatch
):
    monkeypatch.setattr("sslvnet.results.erasure.sql._WAIT_SECONDS", 0.2)
    database = commit(tmp_path, postgres, visit(ID, "refer"))
    with database.connect() as connection:
        connection.exec_driver_sql("ANALYZE")
    assert "statistics" in traces(tmp_path, postgres, ID)
    with database.connect() as reader, pytest.raises(Outage, match="open transaction"):
        reader.execute(sa.text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        reader.execute(sa.text("SELECT 1"))
        erase(tmp_path, postgres)
    erase(tmp_path, postgres)
    assert not traces(tmp_path, postgres, ID)


def test_it_waits_for_no_night_and_no_import(tmp_path):
    record = commit(tmp_path, None, visit(ID)).record
    for of in ("", "verdicts"):
        with exclusive(record, of), pytest.raises(Busy):
            erase(tmp_path)
