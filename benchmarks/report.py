"""The morning page over made-up results: the time to write it, and to use it in Chromium.

Patients have two visits of two photographs, and a third of the photographs are referred.
"""

import argparse
import hashlib
import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import seconds, show
from sslvnet.model.outputs import LABELS
from sslvnet.report.morning import write_report
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.run import Run, now
from sslvnet.results.sql.database import Database
from sslvnet.results.writer import Writer
from sslvnet.screening.row import Row
from tests.browser import open_page

PART = 25_000
DECISIONS = {"refer": 0.33, "review": 0.15, "ungradable": 0.02, "no_finding": 0.5}


def rows(run: Run, out: str, start: int, stop: int) -> Iterator[Row]:
    rng = np.random.default_rng(start)
    decisions = rng.choice(list(DECISIONS), stop - start, p=list(DECISIONS.values())).tolist()
    for number, decision in enumerate(decisions, start):
        patient, site = str(number // 4), f"site{number // 4 % 20}"
        day, eye = date(2025 + number // 2 % 2, 3, 1), ("left", "right")[number % 2]
        digest = hashlib.sha256(str(number).encode()).hexdigest()
        found = [LABELS[1 + number % 7]] * (decision == "refer")
        row = Row(
            uri=f"{run.archive}/{site}/{day}/{patient}_{eye}.jpg",
            content_hash=digest,
            run_id=run.run_id,
            model_id=run.model_id,
            screened_at=run.started_at,
            written_at=run.started_at,
            site=site,
            patient_id=patient,
            visit_date=day,
            eye=eye,
            decision=decision,
            reason={"review": "unsure", "ungradable": "blurred"}.get(decision),
            labels=found,
            risk=rng.random(),
            retina=f"{out}/retinas/{digest[:2]}/{digest[:32]}.jpg",
        )
        row.set_by_label("prob", dict(zip(LABELS, rng.random(len(LABELS)).tolist(), strict=True)))
        overlay = f"{out}/gradcam/{run.model_id}/{digest[:2]}/{digest[:32]}"
        row.set_by_label("gradcam", {label: f"{overlay}-{label}.jpg" for label in found})
        yield row


def fill(record: Record, results: int) -> None:
    run = Run(archive="/archive", model_id="0" * 16, outcome="clean", rows_added=results)
    with exclusive(record) as hold:
        writer = Writer(record, hold)
        for start in range(0, results, PART):
            writer.commit(list(rows(run, record.out, start, min(start + PART, results))))
        run.finished_at = now()
        record.write_run(run)


def in_browser(location: str) -> None:
    with open_page("about:blank") as (page, _):

        def drawn(action: Any) -> float:
            began = time.perf_counter()
            action()
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            return time.perf_counter() - began

        opening = drawn(lambda: page.goto(Path(location).as_uri()))
        show("open", seconds=opening, listed=page.inner_text("#shown"))
        show(
            "seconds to",
            search=drawn(lambda: page.fill("#search", "site3 12")),
            search_again=drawn(lambda: page.fill("#search", "site")),
            filter=drawn(lambda: page.select_option("#finding", "amd")),
            view=drawn(lambda: page.dispatch_event("a.thumb", "click")),
            step=drawn(lambda: page.keyboard.press("ArrowDown")),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="An earlier call's results are reused.")
    parser.add_argument(
        "--results", type=int, default=53_500, help="The default leaves 20,000 open."
    )
    parser.add_argument("--db", help="An empty PostgreSQL database, instead of SQLite.")
    options = parser.parse_args()
    record = Record(str(options.work / f"report{options.results}"))
    if not record.run_ids():
        fill(record, options.results)
    database = Database(record, options.db)
    database.catch_up()
    page, cpu = f"{record.out}/report/index.html", time.process_time()
    wall = seconds(lambda: write_report(database))
    show("write", seconds=wall, cpu=time.process_time() - cpu, mb=Path(page).stat().st_size / 1e6)
    in_browser(page)


if __name__ == "__main__":
    main()
