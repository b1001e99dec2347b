"""One screening run, from listing to report. Ray and torch load only if there is work."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from tqdm import tqdm

from sslvnet.cluster.session import cluster_address, connected
from sslvnet.errors import Busy, UserError, describe
from sslvnet.io import storage
from sslvnet.io.listing import list_files
from sslvnet.model.bundle import Bundle, read_bundle
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.run import Run, now
from sslvnet.results.sql.database import parse_url
from sslvnet.results.writer import Writer
from sslvnet.screening.deadline import seconds_until
from sslvnet.screening.identity import FIELDS, Identities
from sslvnet.screening.job import ScreenJob
from sslvnet.screening.ledger import COLUMNS, Ledger
from sslvnet.screening.pace import Pace
from sslvnet.screening.plan import Plan, Row, is_news, make_plan

_SAMPLES = 10


def screen(job: ScreenJob, address: str | None = None) -> dict[str, Any]:
    """Run the job and return its summary."""
    night = _Night(job, cluster_address(address))
    return night.preview() if job.dry_run else night.execute()


class _Night:
    def __init__(self, job: ScreenJob, address: str | None) -> None:
        self.job, self.address, self.began = job, address, time.monotonic()
        self.stop_at = self.began + seconds_until(job.deadline)
        self.archive, self.record = storage.resolve(job.archive), Record(job.out)
        if storage.is_local(self.archive) and not storage.exists(self.archive):
            raise UserError(f"The archive {self.archive} does not exist.")
        if (self.archive + "/").startswith(self.record.out + "/"):
            raise UserError(
                "The archive cannot be OUT, or lie inside it. OUT may lie inside the archive."
            )
        if job.db:
            parse_url(job.db)
        self.bundle: Bundle = read_bundle(job.model)
        self.identities = Identities(self.archive, job.manifest, job.pattern)
        self.run = Run(archive=self.archive, model_id=self.bundle.model_id)
        self.pace = Pace()
        self.stopped_by: str | None = None
        self.publish: Callable[[Run], None] = lambda run: None

    def preview(self) -> dict[str, Any]:
        self._read_ledger()
        plan = self._plan()
        if plan.listing_error:
            raise plan.listing_error
        spread = plan.work[:: max(len(plan.work) // _SAMPLES, 1)][:_SAMPLES]
        samples = [
            {"uri": w.uri, **dict.fromkeys(FIELDS), **self.identities.of(w.uri)} for w in spread
        ]
        return asdict(self.run) | {"outcome": "dry_run", "samples": samples}

    def execute(self) -> dict[str, Any]:
        with exclusive(self.record) as hold, ExitStack() as cluster:
            self._read_ledger()
            self.run = run = Run(archive=self.archive, model_id=self.bundle.model_id)
            with closing(Writer(self.record, hold, run, self.job.db)) as writer:
                try:
                    self._work(writer, cluster)
                except Busy:
                    raise
                # The record must say that the night failed, whatever the cause.
                except Exception as error:
                    run.outcome = "failed"
                    run.problems.append(describe(error))
                report = self._conclude(writer)
                return asdict(run) | {
                    "out": self.record.out,
                    "database": str(writer.database),
                    "report": report,
                }

    def _read_ledger(self) -> None:
        results, versions = self.record.results, self.record.versions
        self.ledger = Ledger(
            results.stream(results.numbers(), COLUMNS), versions.stream(versions.numbers())
        )
        if not self.bundle.trained and self.ledger.holds_real_results:
            raise UserError(f"{self.record.out} holds real results, and the model is untrained.")

    def _plan(self) -> Plan:
        pages = list_files(self.archive, self.record.out)
        plan = make_plan(pages, self.ledger, self.bundle, self.identities, self.job.rescreen)
        run = self.run
        run.listed, run.pending, run.other_models = plan.listed, len(plan.work), plan.other_models
        run.unchanged = run.listed - run.pending
        if self.identities.manifest and plan.listed and not plan.in_manifest:
            example = next(iter(self.identities.manifest))
            raise UserError(
                f"The manifest names no file of the archive. Give paths below {self.archive}, unlike '{example}'."
            )
        return plan

    def _work(self, writer: Writer, cluster: ExitStack) -> None:
        plan = self._plan()
        writer.save_run()
        work = plan.work[: self.job.limit] if time.monotonic() < self.stop_at else []
        if work or self.address:
            cluster.enter_context(connected(self.address))
        if self.address:
            from sslvnet.cluster.metrics import publisher

            self.publish = publisher(self.record.out)
            self.publish(self.run)
        if work:
            from sslvnet.cluster.pipeline import screen_files

            # An unmounted share is an empty folder, so look for something inside each.
            oldest = next(
                (w.uri for w in reversed(work) if w.size > 0 and not w.bad_name), self.archive
            )
            shared = (self.record.run_path(self.run.run_id), oldest)
            arriving = screen_files(
                work, self.bundle, self.record.out, shared, self.job.decode_seconds
            )
            with closing(arriving), self._stopping_on_signals():
                self._collect(arriving, writer, len(work))
        if plan.listing_error:
            raise plan.listing_error

    def _collect(self, arriving: Iterator[list[Row]], writer: Writer, total: int) -> None:
        """Commit rows as they come, and whatever has come when the run ends early."""
        waiting: list[Row] = []
        committed = time.monotonic()
        interval = 0.2 if sys.stderr.isatty() else 10
        with tqdm(
            total=total, desc="Screening", unit=" files", mininterval=interval, smoothing=0.1
        ) as bar:
            try:
                for rows in arriving:
                    waiting += rows
                    bar.update(len(rows))
                    moment = time.monotonic()
                    if rows:
                        self.pace.add(len(rows))
                    if self.stopped_by or moment >= self.stop_at:
                        break
                    if waiting and moment - committed >= self.job.commit_seconds:
                        due, waiting, committed = waiting, [], moment
                        self._commit(due, writer)
            finally:
                self._commit(waiting, writer)

    def _commit(self, rows: list[Row], writer: Writer) -> None:
        """A file is counted only once its row is safe."""
        run, news, versions = self.run, [], []
        stamp = {"run_id": run.run_id, "model_id": run.model_id, "screened_at": datetime.now(UTC)}
        for row, before in zip(
            rows, self.ledger.look_up([row["uri"] for row in rows]), strict=True
        ):
            row |= stamp | self.identities.of(row["uri"], row.pop("tags", None))
            row["naming"] = self.identities.naming(row["uri"])
            if row["status"] != "unchanged" and is_news(row, before):
                news.append(row)
            elif row.get("content_hash"):
                versions.append(row)
        writer.commit(news, versions)
        for row in rows:
            run.count(row["status"], row.get("decision"))
        run.rows_added += len(news)
        run.images_per_second = round(self.pace.rate(), 2)
        writer.save_run()
        writer.follow()
        self.publish(run)

    def _conclude(self, writer: Writer) -> str | None:
        run = self.run
        if run.outcome != "failed":
            run.problems += run.warning_signs(self.ledger.any_screened)
            if self.stopped_by:
                run.problems.append(
                    f"stopped: by {self.stopped_by}, with {run.pending} files pending"
                )
        try:
            behind = writer.settle()
        except UserError as error:
            behind, run.outcome = str(error), "failed"
        if behind and behind not in run.problems:
            run.problems.append(f"sql_behind: {behind}")
        self._save_outcome(writer)
        if behind or not self.job.report or not (run.rows_added or run.problems):
            return None
        from sslvnet.report.morning import write_report

        return write_report(writer.database)

    def _save_outcome(self, writer: Writer) -> None:
        run = self.run
        if run.outcome != "failed":
            run.outcome = "attention" if run.problems else "clean"
        run.finished_at, run.seconds = now(), round(time.monotonic() - self.began, 2)
        self.publish(run)
        try:
            writer.save_run()
        except OSError as error:
            run.outcome = "failed"
            run.problems.append(describe(error))
        with suppress(UserError):
            writer.settle()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def stop(number: int, _: object) -> None:
            self.stopped_by = signal.Signals(number).name

        caught = (
            (signal.SIGINT, signal.SIGTERM)
            if threading.current_thread() is threading.main_thread()
            else ()
        )
        before = {number: signal.signal(number, stop) for number in caught}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
