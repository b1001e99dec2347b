import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sslvnet.cli.main import main
from tests.helpers import current, parquet_rows, sql, write_archive


@pytest.fixture
def verify(screen, tmp_path, db, tiny, capsys):
    write_archive(tmp_path / "a", 4)
    for _ in range(2):
        screen(tmp_path / "a", tmp_path / "out", db=db, limit=2)

    def run(*flags):
        command = ["verify", str(tmp_path / "out"), "--json", "--model", tiny, *flags]
        code = main(command + (["--db", db] if db else []))
        problems = json.loads(capsys.readouterr().out)["problems"]
        assert code == (3 if problems else 0)
        return problems

    assert run() == []
    return run


def test_repair_mends_sql_and_pictures_and_adds_no_row(verify, tmp_path, db):
    out = tmp_path / "out"
    rows, before = current(out, db), parquet_rows(out)
    emptied, deleted = Path(rows["0_left.jpg"]["retina"]), Path(rows["1_left.jpg"]["gradcam_other"])
    pictures = [emptied.read_bytes(), deleted.read_bytes()]
    emptied.write_bytes(b"")
    deleted.unlink()
    sql(out, "UPDATE visits SET decision = 'no_finding' RETURNING 1", db)
    assert [problem[:12] for problem in verify()] == ["sql: visits ", "pictures: 2 "]
    assert verify("--repair") == []
    assert [emptied.read_bytes(), deleted.read_bytes()] == pictures and parquet_rows(out) == before

    emptied.unlink()
    (tmp_path / "a/0_left.jpg").unlink()
    assert "changed or gone" in verify("--repair")[0]


@pytest.mark.parametrize("db", [None])
@pytest.mark.parametrize("fault", ["a changed byte", "the first is lost", "the last is lost"])
def test_a_damaged_record_is_found_and_not_repaired(verify, tmp_path, fault):
    first, last = sorted((tmp_path / "out/results").iterdir())
    if fault == "a changed byte":
        data, column = bytearray(first.read_bytes()), pq.read_metadata(first).row_group(0).column(2)
        data[column.data_page_offset - 9] ^= 1
        first.write_bytes(data)
    else:
        (first if "first" in fault else last).unlink()
    assert "backup" in verify("--repair")[0]
    assert len(current(tmp_path / "out")) == 4
