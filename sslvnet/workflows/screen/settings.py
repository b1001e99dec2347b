"""A run's settings: those it was given, and those that OUT remembers. Bad ones stop it here."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from sslvnet.cluster.session import cluster_address
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.bundle import Bundle, read_bundle
from sslvnet.report.status import write_status
from sslvnet.results.record import Record
from sslvnet.results.run import REMEMBERED, Run, now
from sslvnet.results.sql.engine import parse_url
from sslvnet.results.visits.rules import Rules
from sslvnet.screening.deadline import seconds_until
from sslvnet.screening.identity import Identities
from sslvnet.screening.job import ScreenJob


@dataclass(frozen=True, kw_only=True)
class Settings:
    job: ScreenJob
    address: str | None
    began: float
    stop_at: float
    """Both by `time.monotonic`."""
    archive: str
    record: Record
    bundle: Bundle
    identities: Identities
    remembered: dict[str, Any]
    """Tonight's value for each of `REMEMBERED`."""
    forget: bool
    """The user has dropped the manifest or changed the pattern, so what they said no longer holds."""


def read_settings(job: ScreenJob, address: str | None) -> Settings:
    began, archive, record = time.monotonic(), storage.resolve(job.archive), Record(job.out)
    if storage.is_local(archive) and not storage.exists(archive):
        raise UserError(f"The archive {archive} does not exist.")
    if (archive + "/").startswith(record.out + "/"):
        raise UserError(
            "The archive cannot be OUT, or lie inside it. OUT may lie inside the archive."
        )
    if url := job.db or os.environ.get("SSLVNET_DB"):
        parse_url(url)
    last = record.last_run()
    values = {name: _value(name, job, last, archive) for name in REMEMBERED}
    bundle = read_bundle(values["model"])
    Rules.of(None, values["urgent"], values["routine"]).check(bundle.operating_point.labels[1:])
    if not bundle.trained:
        values["model"] = last and last.model
    return Settings(
        job=job,
        address=cluster_address(address),
        began=began,
        stop_at=began + seconds_until(job.deadline),
        archive=archive,
        record=record,
        bundle=bundle,
        identities=Identities(archive, values["manifest"], values["pattern"]),
        remembered=values,
        forget=job.manifest == "none" or job.pattern not in (None, last and last.pattern),
    )


@contextmanager
def refusals_shown(job: ScreenJob) -> Iterator[None]:
    """A night that cannot begin leaves no run, but the morning page must not look as if it ran."""
    try:
        yield
    except UserError as error:
        with suppress(OSError, UserError):
            if job.report and not job.dry_run and (record := Record(job.out)).run_ids():
                run = Run(archive=job.archive, model_id="", outcome="failed", finished_at=now())
                write_status(record, replace(run, problems=[str(error)]))
        raise


def _value(name: str, job: ScreenJob, last: Run | None, archive: str) -> Any:
    given, is_file = getattr(job, name), name in ("model", "manifest")
    blank = "bundled" if name == "model" else "none"
    if given == "":
        raise UserError(f"--{name} is empty. Is a variable unset? To drop it, write {blank}.")
    if given is not None:
        return None if given in (blank, 0) else storage.resolve(given) if is_file else given
    kept = last and getattr(last, name)
    if not (last and kept and is_file) or storage.exists(kept):
        return kept
    # It may have moved with the archive.
    if kept.startswith(last.archive + "/") and storage.exists(
        moved := archive + kept[len(last.archive) :]
    ):
        return moved
    raise UserError(
        f"OUT was last given --{name} {kept}, which is not there. Give another, or --{name} {blank}."
    )
