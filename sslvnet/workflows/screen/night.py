"""One night: lock, plan, screen, commit, judge, report. Ray and torch load only if there is work."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from sslvnet.cluster.session import connected
from sslvnet.errors import Busy, UserError, is_explained
from sslvnet.io.listing import list_files
from sslvnet.results.lock import exclusive
from sslvnet.results.record import Record
from sslvnet.results.run import Run
from sslvnet.results.signs import emptied_signs, warning_signs
from sslvnet.results.writer import Writer
from sslvnet.screening.absent import Absent
from sslvnet.screening.arrivals import Arrivals
from sslvnet.screening.erased import Erased
from sslvnet.screening.filing import Clerk, Filed, closing_row
from sslvnet.screening.job import ScreenJob
from sslvnet.screening.ledger import Ledger, has_status
from sslvnet.screening.order import Order
from sslvnet.screening.plan import Known, Plan, make_plan, standing_scores
from sslvnet.workflows.screen.books import Books
from sslvnet.workflows.screen.preview import preview
from sslvnet.workflows.screen.settings import Settings, read_settings, refusals_shown


def screen(job: ScreenJob, address: str | None = None) -> dict[str, Any]:
    """Run the job and return its summary."""
    with refusals_shown(job):
        settings = read_settings(job, address)
    if job.dry_run:
        run = Run(archive=settings.archive, model_id=settings.bundle.model_id)
        return preview(settings, run, _plan(settings, _read_ledger(settings), run))
    with exclusive(settings.record) as hold, ExitStack() as cluster:
        with refusals_shown(job):
            ledger = _read_ledger(settings)
        books = Books(settings, Writer(settings.record, hold))
        try:
            books.claim_database()
            plan = _plan(settings, ledger, books.run)
            books.begin()
            _export_metrics(settings, books, cluster)
            absent = Absent(ledger, plan.is_listed, settings.archive)
            for filed in _screen(settings, plan, absent, books.run):
                books.commit(filed)
            if plan.listing_error:
                raise plan.listing_error
            for filed in _close_absent(absent, books.run):
                books.commit(filed)
            books.run.problems += _judge(settings.record, absent, books.run, books.newly_lost)
        except Busy:
            raise
        # The record must say that the night failed, whatever the cause.
        except Exception as error:
            books.fail(error)
            if not is_explained(error):
                books.close()
                raise
        report = books.close()
    places = {"out": settings.record.out, "database": str(books.database), "report": report}
    return books.run.as_dict() | places


def _read_ledger(settings: Settings) -> Ledger:
    record = settings.record
    record.require_no_erasure()
    ledger = Ledger(record.results, record.versions, settings.archive)
    real = has_status(ledger.rows, "screened") & ~ledger.rows["untrained"]
    if not settings.bundle.trained and real.any():
        raise UserError(f"{record.out} holds real results, and the model is untrained.")
    return ledger


def _plan(settings: Settings, ledger: Ledger, run: Run) -> Plan:
    record, rescreen = settings.record, settings.job.rescreen
    marks = (t for p in (record.erasures, record.erased_versions) for t in p.stream(p.numbers()))
    pages = list_files(settings.archive, record.out)
    plan = make_plan(pages, ledger, settings.bundle, settings.identities, Erased(marks), rescreen)
    run.listed, run.pending, run.other_models = plan.listed, plan.backlog.count, plan.other_models
    run.unchanged = run.listed - run.pending
    return plan


def _export_metrics(settings: Settings, books: Books, cluster: ExitStack) -> None:
    """Only a given cluster has anyone to read them."""
    if settings.address:
        cluster.enter_context(connected(settings.address))
        from sslvnet.cluster.metrics import publisher

        books.publish = publisher(settings.record.out)
        books.publish(books.run)


def _screen(settings: Settings, plan: Plan, absent: Absent, run: Run) -> Iterator[Filed]:
    """Have the workers read the backlog, and file their rows, one commit's worth at a time."""
    job, record = settings.job, settings.record
    files = min(plan.backlog.count, job.limit or plan.backlog.count)
    if not files or time.monotonic() >= settings.stop_at:
        return
    from sslvnet.cluster.pipeline import screen_files

    scores = standing_scores(absent.ledger, settings.bundle, job.rescreen)
    clerk = Clerk(
        run_id=run.run_id,
        model_id=run.model_id,
        scores=scores,
        absent=absent,
        identities=settings.identities,
        erased=plan.erased,
        forget=settings.forget,
    )
    order = Order(
        work=plan.backlog.newest_first(files),
        files=files,
        known=Known(scores[0], plan.erased),
        job=job,
        bundle=settings.bundle,
        out=record.out,
        # An unmounted share is an empty folder, so look for something inside each.
        shared=(record.run_path(run.run_id), plan.backlog.oldest() or settings.archive),
        note_device=run.note_device,
    )
    arrivals = Arrivals(files, job.commit_seconds, settings.stop_at)
    with closing(screen_files(order, settings.address)) as tables, arrivals:
        for rows in filter(None, arrivals.batches(tables)):
            run.images_per_second = round(arrivals.pace.rate(), 2)
            yield clerk.file(rows)
    if arrivals.stopped_by:
        run.problems.append(f"stopped: by {arrivals.stopped_by}, with {run.pending} files pending")


def _close_absent(absent: Absent, run: Run) -> Iterator[Filed]:
    """While a file is pending, an absent one may yet turn out to have moved there."""
    if run.listed and not run.pending:
        for ending in filter(None, absent.closings(archive_moved=run.moved > 0)):
            yield Filed([closing_row(row, status, run.run_id) for row, status in ending])


def _judge(record: Record, absent: Absent, run: Run, newly_lost: int) -> Iterator[str]:
    any_screened = bool(has_status(absent.ledger.rows, "screened").any())
    yield from warning_signs(run, newly_lost, any_screened)
    if run.listed and not run.pending:
        yield from emptied_signs(record, run.archive, absent.emptied())
