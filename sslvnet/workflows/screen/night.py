"""One night: lock, plan, screen, commit, judge, report. Ray and torch load only if there is work."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any

from sslvnet.cluster.session import connected
from sslvnet.errors import Busy, UserError, describe, is_explained
from sslvnet.io import storage
from sslvnet.io.listing import list_files
from sslvnet.report.status import write_status
from sslvnet.results.lock import exclusive
from sslvnet.results.run import REMEMBERED, Run, now
from sslvnet.results.signs import emptied_signs, warning_signs
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.engine import Unreachable
from sslvnet.results.sql.follower import Follower
from sslvnet.results.writer import Writer
from sslvnet.screening.absent import Absent
from sslvnet.screening.arrivals import Arrivals
from sslvnet.screening.erased import Erased, as_table
from sslvnet.screening.filing import Clerk, closing_row
from sslvnet.screening.job import ScreenJob
from sslvnet.screening.ledger import Ledger, has_status
from sslvnet.screening.order import Order
from sslvnet.screening.plan import Known, Plan, make_plan, standing_scores
from sslvnet.workflows.screen.preview import preview
from sslvnet.workflows.screen.settings import Settings, read_settings


@dataclass(frozen=True)
class Books:
    """Where a run's progress goes: Parquet first, SQL behind it, and the cluster's metrics."""

    run: Run
    writer: Writer
    sql: Follower
    publish: Callable[[Run], None]

    def save(self) -> None:
        self.writer.record.write_run(self.run)
        self.publish(self.run)


def screen(job: ScreenJob, address: str | None = None) -> dict[str, Any]:
    """Run the job and return its summary."""
    settings = read_settings(job, address)
    record = settings.record
    if job.dry_run:
        run = Run(archive=settings.archive, model_id=settings.bundle.model_id)
        return preview(settings, run, _plan(settings, _read_ledger(settings), _erased(settings), run))
    with exclusive(record) as hold, ExitStack() as cluster:
        ledger = _read_ledger(settings)
        books = _open_books(settings, Writer(record, hold), cluster)
        run = books.run
        try:
            _work(settings, ledger, books)
        except Busy:
            raise
        # The record must say that the night failed, whatever the cause.
        except Exception as error:
            _fail(run, error)
            if not is_explained(error):
                _close_books(settings, books)
                raise
        report = _report(settings, books) if _close_books(settings, books) else None
        books.sql.database.engine.dispose()
    return run.as_dict() | {"out": record.out, "database": str(books.sql.database), "report": report}


def _read_ledger(settings: Settings) -> Ledger:
    record = settings.record
    ledger = Ledger(record.results, record.versions, settings.archive)
    real = has_status(ledger.rows, "screened") & ~ledger.rows["untrained"]
    if not settings.bundle.trained and real.any():
        raise UserError(f"{record.out} holds real results, and the model is untrained.")
    return ledger


def _erased(settings: Settings) -> Erased:
    stores = settings.record.erasures, settings.record.erased_versions
    return Erased(table for parts in stores for table in parts.stream(parts.numbers()))


def _open_books(settings: Settings, writer: Writer, cluster: ExitStack) -> Books:
    """The run keeps the last one's settings until its own have given a plan."""
    kept: dict[str, Any] = {name: getattr(writer.previous, name, None) for name in REMEMBERED}
    run = Run(archive=settings.archive, model_id=settings.bundle.model_id, **kept)
    settings.record.write_run(run)
    if settings.job.report:
        write_status(settings.record, run)
    sql = Follower(Database(settings.record, settings.job.db), settings.stop_at)
    return Books(run, writer, sql, _Metrics(settings, cluster).publish)


def _work(settings: Settings, ledger: Ledger, books: Books) -> None:
    run, erased = books.run, _erased(settings)
    with suppress(Unreachable):
        books.sql.finish(books.sql.database.claim)
    plan = _plan(settings, ledger, erased, run)
    vars(run).update(settings.remembered)
    books.save()
    books.sql.nudge()
    absent = Absent(ledger, plan.is_listed, settings.archive)
    newly_lost = _screen(settings, plan, absent, erased, books)
    if plan.listing_error:
        raise plan.listing_error
    if run.listed and not run.pending:
        for ending in absent.closings(archive_moved=run.moved > 0):
            run.rows_added += len(ending)
            books.writer.commit([closing_row(*each, run.run_id) for each in ending], run)
        run.problems += emptied_signs(settings.record, settings.archive, absent.emptied())
    run.problems += warning_signs(run, newly_lost, has_status(ledger.rows, "screened").any())


def _plan(settings: Settings, ledger: Ledger, erased: Erased, run: Run) -> Plan:
    pages = list_files(settings.archive, settings.record.out)
    plan = make_plan(
        pages, ledger, settings.bundle, settings.identities, erased, settings.job.rescreen
    )
    run.listed, run.pending, run.other_models = plan.listed, plan.backlog.count, plan.other_models
    run.unchanged = run.listed - run.pending
    return plan


def _screen(settings: Settings, plan: Plan, absent: Absent, erased: Erased, books: Books) -> int:
    """Have the backlog read, and commit rows as they come. Returns how many files were newly lost."""
    job, run, record = settings.job, books.run, settings.record
    files = min(plan.backlog.count, job.limit or plan.backlog.count)
    if not files or time.monotonic() >= settings.stop_at:
        return 0
    from sslvnet.cluster.pipeline import screen_files

    _keep_model(settings)
    scores = standing_scores(absent.ledger, settings.bundle, job.rescreen)
    order = Order(
        work=plan.backlog.newest_first(files),
        files=files,
        known=Known(scores[0], erased),
        job=job,
        bundle=settings.bundle,
        out=record.out,
        # An unmounted share is an empty folder, so look for something inside each.
        shared=(record.run_path(run.run_id), plan.backlog.oldest() or settings.archive),
        note_device=run.note_device,
    )
    clerk = Clerk(
        run_id=run.run_id,
        model_id=run.model_id,
        ledger=absent.ledger,
        scores=scores,
        absent=absent,
        identities=settings.identities,
        erased=erased,
        forget=settings.forget,
    )
    newly_lost, arrivals = 0, Arrivals(files, job.commit_seconds, settings.stop_at)
    with closing(screen_files(order, settings.address)) as tables, arrivals:
        for rows in arrivals.batches(tables):
            filed = clerk.file(rows)
            counted = run.with_counts(filed.counts, len(rows), len(filed.news))
            books.writer.commit(filed.news, counted)
            # A file is counted only once its row is safe.
            vars(run).update(vars(counted), images_per_second=round(arrivals.pace.rate(), 2))
            newly_lost += filed.newly_lost
            books.writer.note_versions(filed.versions)
            if filed.erased_marks:
                record.erased_versions.append(as_table(filed.erased_marks))
            books.save()
            books.sql.nudge()
    if arrivals.stopped_by:
        run.problems.append(f"stopped: by {arrivals.stopped_by}, with {run.pending} files pending")
    return newly_lost


def _keep_model(settings: Settings) -> None:
    """Its thresholds stay beside its results, for an audit."""
    path = storage.join(settings.record.out, "models", f"{settings.bundle.model_id}.json")
    if not storage.exists(path):
        description = settings.bundle.description() | {"seen": []}
        storage.write(path, json.dumps(description, indent=1).encode(), drafts=settings.record.state)


def _close_books(settings: Settings, books: Books) -> bool:
    """Judge the night, and save its outcome. Returns whether SQL holds it all."""
    run, sql = books.run, books.sql
    try:
        sql.finish(sql.database.catch_up)
        caught_up = True
    except UserError as error:
        caught_up = False
        if isinstance(error, Unreachable):
            run.problems.append(f"sql_behind: {error}")
        else:
            _fail(run, error)
    if run.outcome != "failed":
        run.outcome = "attention" if run.problems else "clean"
    run.finished_at, run.seconds = now(), round(time.monotonic() - settings.began, 2)
    try:
        books.save()
        if settings.job.report:
            write_status(settings.record, run)
    except (OSError, UserError) as error:
        _fail(run, error)
    return caught_up


def _report(settings: Settings, books: Books) -> str | None:
    """Written unless it already shows every row, and neither this night nor the last had a problem."""
    run, record, sql = books.run, settings.record, books.sql
    path = storage.join(record.state, "reported")
    shown = repr((record.results.last(), run.rules, run.problems)).encode()
    shown = short_hash(shown).encode()
    try:
        sql.finish(sql.database.catch_up)
        if not settings.job.report or (storage.exists(path) and storage.read(path) == shown):
            return None
        from sslvnet.report.morning import write_report

        page = sql.finish(lambda: write_report(sql.database))
        storage.write(path, shown)
        return page
    except (OSError, UserError) as error:
        run.outcome = "attention" if run.outcome == "clean" else run.outcome
        run.problems.append(f"no_report: {describe(error)}")
        with suppress(OSError):
            books.save()
            write_status(record, run)
        return None


def _fail(run: Run, error: Exception) -> None:
    run.outcome = "failed"
    if describe(error) not in run.problems:
        run.problems.append(describe(error))


class _Metrics:
    """Only a given cluster has anyone to read them."""

    def __init__(self, settings: Settings, cluster: ExitStack) -> None:
        self.settings, self.cluster = settings, cluster
        self._send: Callable[[Run], None] | None = None

    def publish(self, run: Run) -> None:
        if self.settings.address and not self._send:
            self._send = lambda run: None
            self.cluster.enter_context(connected(self.settings.address))
            from sslvnet.cluster.metrics import publisher

            self._send = publisher(self.settings.record.out)
        if self._send:
            self._send(run)
