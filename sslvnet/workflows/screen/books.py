"""Where a run's progress goes: Parquet first, then its own file, SQL, the report and the metrics."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sslvnet.errors import UserError, describe, is_explained
from sslvnet.io import storage
from sslvnet.report.status import page_is_behind, write_status
from sslvnet.results.run import REMEMBERED, Run, now
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.engine import Unusable
from sslvnet.results.sql.follower import Follower
from sslvnet.results.writer import Writer
from sslvnet.screening.erased import as_table
from sslvnet.screening.filing import Filed
from sslvnet.workflows.screen.settings import Settings


class Books:
    def __init__(self, settings: Settings, writer: Writer) -> None:
        """The run keeps the last one's settings until `begin`, so that bad ones are not remembered."""
        self.settings, self.writer, self.record = settings, writer, settings.record
        kept: dict[str, Any] = {name: getattr(writer.previous, name, None) for name in REMEMBERED}
        self.run = Run(archive=settings.archive, model_id=settings.bundle.model_id, **kept)
        self.publish: Callable[[Run], None] = lambda run: None
        self.newly_lost = 0
        self._save()
        self.database = Database(self.record, settings.job.db)
        self._sql = Follower(self.database, settings.stop_at)

    def claim_database(self) -> None:
        """Raises if it is another OUT's. One that is down is claimed once it is back."""
        with suppress(Unusable):
            self._sql.finish(self.database.claim)

    def begin(self) -> None:
        """Once there is a plan. The model's thresholds stay beside its results, for an audit."""
        vars(self.run).update(self.settings.remembered)
        path = self.record.model_path(self.run.model_id)
        if self.run.pending and not storage.exists(path):
            description = replace(self.settings.bundle, seen=[]).description()
            storage.write(
                path, json.dumps(description, indent=1).encode(), drafts=self.record.state
            )
        self._save()
        self._sql.nudge()

    def commit(self, filed: Filed) -> None:
        """A file is counted only once its row is safe."""
        counts = {name: getattr(self.run, name) + more for name, more in filed.counts.items()}
        counts["rows_added"] = self.run.rows_added + len(filed.news)
        self.writer.commit(filed.news, replace(self.run, **counts))
        vars(self.run).update(counts)
        self.newly_lost += filed.newly_lost
        self.writer.note_versions(filed.versions)
        for picture in filed.erased_pictures:
            storage.wipe(picture)
        if filed.erased_marks:
            self.record.erased_versions.append(as_table(filed.erased_marks))
        self._save()
        self._sql.nudge()

    def fail(self, error: Exception) -> None:
        self.run.outcome = "failed"
        if describe(error) not in self.run.problems:
            self.run.problems.append(describe(error))

    def close(self) -> str | None:
        """Save the outcome, and write the report if that has news. Returns the report's place."""
        run, page = self.run, None
        in_sql = self._attempt(self.database.catch_up)
        self._conclude()
        if in_sql and self._attempt(self.database.catch_up) and self._report_is_due():
            from sslvnet.report.morning import write_report

            pages: list[str] = []
            if self._attempt(lambda: pages.append(write_report(self.database))):
                (page,) = pages
        if in_sql and run.problems != self._concluded:
            self._conclude()
        self.database.engine.dispose()
        return page

    def _attempt(self, work: Callable[[], Any]) -> bool:
        try:
            self._sql.finish(work)
        except Unusable as error:
            self.run.problems.append(f"sql_behind: {error}")
        except Exception as error:
            if not is_explained(error):
                raise
            self.fail(error)
        else:
            return True
        return False

    def _conclude(self) -> None:
        run = self.run
        if run.outcome != "failed":
            run.outcome = "attention" if run.problems else "clean"
        run.finished_at, run.seconds = now(), round(time.monotonic() - self.settings.began, 2)
        try:
            self._save()
        except (OSError, UserError) as error:
            self.fail(error)
        self._concluded = list(run.problems)

    def _report_is_due(self) -> bool:
        previous = self.writer.previous
        same = previous and (previous.outcome, previous.rules) == ("clean", self.run.rules)
        news = not same or self.run.outcome != "clean" or page_is_behind(self.record)
        return self.settings.job.report and news

    def _save(self) -> None:
        self.record.write_run(self.run)
        if self.settings.job.report:
            write_status(self.record, self.run)
        self.publish(self.run)
