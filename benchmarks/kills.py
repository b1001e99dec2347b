"""Kill a night with SIGKILL at random moments. After each, resume it and run `verify`.

Everything that the driver does is real. The workers are a stand-in, so that the kills fall among
plans, commits, moves, SQL and the report, and not in loading a model.
"""

import argparse
import io
import os
import random
import shutil
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path

import sslvnet.cluster.pipeline
from benchmarks.harness import seconds, show
from sslvnet.results.record import Record
from sslvnet.screening.job import ScreenJob
from sslvnet.workflows.screen import screen
from sslvnet.workflows.verify import verify
from tests.helpers import sql
from tests.nights import put, stand_in

_NIGHTS_AN_OUT = 5


def forked(work: Callable[[], object], kill_after: float | None = None) -> int:
    """The exit code. The parent starts no threads, so that forking it is safe."""
    if not (child := os.fork()):
        try:
            with redirect_stderr(io.StringIO()):
                work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if kill_after:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def change(archive: Path, night: int, rng: random.Random) -> None:
    """A new day's files, and one older folder moved."""
    if folders := sorted(archive.glob("*")):
        rng.choice(folders).rename(archive / f"moved{night}")
    for number in range(6):
        kind = rng.choice(("refer", "review", "no_finding", "ungradable", "cut"))
        name = f"{night}{number // 2}_{('left', 'right')[number % 2]}.jpg"
        put(archive / f"day{night}" / name, f"{kind} {night} {number}")


def resume_and_check(job: ScreenJob) -> None:
    screen(job)
    assert verify(job.out, job.db).problems == []
    files = sorted(map(str, Path(job.archive).glob("*/*")))
    assert sorted(row["uri"] for row in sql(job.out, "SELECT uri FROM current_results")) == files
    visits = sql(job.out, "SELECT images FROM worklist")
    assert [visit["images"] for visit in visits] == [2] * (len(files) // 2)
    runs = sql(job.out, "SELECT rows_added, screened FROM runs")
    assert sum(run["rows_added"] for run in runs) == len(sql(job.out, "SELECT id FROM results"))
    scored = sql(job.out, "SELECT uri FROM current_results WHERE status = 'screened'")
    assert sum(run["screened"] for run in runs) == len(scored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sslvnet.cluster.pipeline.screen_files = stand_in
    for module in (
        "alembic.command",
        "pandas",
        "sslvnet.report.morning",
        "sqlalchemy.dialects.sqlite",
    ):
        __import__(module)
    rng, kills, failures, night, span = random.Random(options.seed), Counter[str](), 0, 0, 0.0
    with tempfile.TemporaryDirectory() as scratch:
        archive, out = Path(scratch, "archive"), Path(scratch, "out")
        job = ScreenJob(archive=str(archive), out=str(out), commit_seconds=1e-9)
        while kills.total() < options.kills:
            if night % _NIGHTS_AN_OUT == 0:
                for folder in (archive, out):
                    shutil.rmtree(folder, ignore_errors=True)
            change(archive, night, rng)
            night += 1
            if night % 49 == 1:
                span = seconds(lambda: forked(lambda: screen(job)))
                continue
            parts = Record(str(out)).results.last()
            if forked(lambda: screen(job), rng.uniform(0.001, span)) == -signal.SIGKILL:
                kills[
                    "after_a_commit" if Record(str(out)).results.last() > parts else "before"
                ] += 1
            if forked(lambda: resume_and_check(job)):
                failures += 1
                shutil.copytree(scratch, f"{scratch}-failed-{night}")
    show("kills", total=kills.total(), **kills, failed_checks=failures)


if __name__ == "__main__":
    main()
