import signal
import subprocess
import sys

import pytest

from sslvnet.errors import Busy
from sslvnet.results import lock
from sslvnet.results.record import Record
from tests.helpers import parquet_rows, running
from tests.rows import commit, row

HOLDER = """
import sys
from sslvnet.errors import Busy
from sslvnet.results import lock, record, run, writer
from sslvnet.screening.row import Row
lock.LEASE_SECONDS = 2
out = record.Record(sys.argv[1])
with lock.exclusive(out) as hold:
    hold = lock.Hold() if sys.argv[2] == "past its check" else hold
    writing = writer.Writer(out, hold)
    out.write_run(run.Run(archive="", model_id=""))
    print("holding", flush=True)
    input()
    try:
        writing.commit([Row("/stale")])
    except Busy:
        print("refused", flush=True)
"""


@pytest.fixture
def holder(monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2)

    def start(out, state=""):
        command = [sys.executable, "-c", HOLDER, out, state]
        return running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    return start


def refuses_then_recovers(out, holder):
    with holder(out) as process:
        assert process.stdout.readline() == "holding\n"
        with pytest.raises(Busy):
            commit(out, None)
    commit(out, None, [row("x", "refer")])
    commit(out, None, [row("y", "refer")])
    record = Record(str(out))
    assert [record.read_run(run).outcome for run in record.run_ids()] == [
        "interrupted",
        "clean",
        "clean",
    ]


def test_a_local_lock_lasts_until_a_kill(tmp_path, holder):
    refuses_then_recovers(tmp_path / "out", holder)


def test_a_lease_lasts_until_a_kill(bucket, holder):
    refuses_then_recovers(f"{bucket}/out", holder)


@pytest.mark.parametrize("state", ["before its check", "past its check"])
def test_a_stalled_run_cannot_publish(bucket, holder, state):
    out = f"{bucket}/out"
    with holder(out, state) as process:
        assert process.stdout.readline() == "holding\n"
        process.send_signal(signal.SIGSTOP)
        with lock.exclusive(Record(out)):
            process.send_signal(signal.SIGCONT)
            assert process.communicate("\n")[0] == "refused\n"
    assert parquet_rows(out) == []
