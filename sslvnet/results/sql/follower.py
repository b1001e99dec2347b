"""Use the database on another thread, so that a slow or frozen one never holds a run up."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from sslvnet.results.sql.database import Database
from sslvnet.results.sql.engine import Unreachable

Result = TypeVar("Result")
PATIENCE_SECONDS = 5.0
"""How long a task may take before the server is asked whether it is alive."""
GRACE_SECONDS = 60.0
"""How long a live server may go on past the deadline."""


class Follower:
    def __init__(self, database: Database, stop_at: float) -> None:
        self.database, self.stop_at = database, stop_at
        self._task: Future[Any] = Future()
        self._task.set_result(None)

    def nudge(self) -> None:
        """Start catching up, unless that is under way. `finish` meets any error again."""
        if self._task.done():
            self._start(self.database.catch_up)

    def finish(self, work: Callable[[], Result]) -> Result:
        """Do `work` after what is under way. Raises `Unreachable` sooner than wait for ever."""
        self._await()
        self._start(work)
        self._await()
        result: Result = self._task.result()
        return result

    def _start(self, work: Callable[[], Any]) -> None:
        task = self._task = Future()

        def run() -> None:
            try:
                task.set_result(work())
            except Exception as error:
                task.set_exception(error)

        # A pool's threads would be waited for at exit.
        threading.Thread(target=run, daemon=True).start()

    def _await(self) -> None:
        while not wait([self._task], PATIENCE_SECONDS).done:
            if time.monotonic() > self.stop_at + GRACE_SECONDS:
                raise Unreachable(f"{self.database}: still busy after the deadline")
            self.database.check_alive()
