"""Gather the workers' rows into commits, until they end, time is up, or a signal comes."""

import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from sslvnet.io.columns import from_table
from sslvnet.screening.pace import Pace
from sslvnet.screening.row import Row

_MOST_ROWS = 50_000


class Arrivals:
    """Inside its block, SIGINT and SIGTERM end the batches cleanly."""

    def __init__(self, total: int, commit_seconds: float, stop_at: float) -> None:
        self.total, self.commit_seconds, self.stop_at = total, commit_seconds, stop_at
        self.pace = Pace()
        self.stopped_by: str | None = None
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {
                n: signal.signal(n, self._stop) for n in (signal.SIGINT, signal.SIGTERM)
            }

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def batches(self, tables: Iterable[pa.Table]) -> Iterator[list[Row]]:
        """Whatever has come is handed on before an error is."""
        waiting: list[pa.Table] = []
        committed, due = time.monotonic(), _MOST_ROWS
        interval = 0.2 if sys.stderr.isatty() else 10
        bar = tqdm(
            total=self.total, desc="Screening", unit=" files", mininterval=interval, smoothing=0.1
        )
        try:
            for table in tables:
                bar.update(len(table))
                if len(table):
                    waiting.append(table)
                    self.pace.add(len(table))
                moment = time.monotonic()
                if self.stopped_by or moment >= self.stop_at:
                    break
                if waiting and (moment - committed >= self.commit_seconds or self.pace.done >= due):
                    yield _drain(waiting)
                    committed, due = moment, self.pace.done + _MOST_ROWS
        except Exception:
            yield _drain(waiting)
            raise
        finally:
            bar.close()
        yield _drain(waiting)

    def _stop(self, number: int, _: object) -> None:
        self.stopped_by = signal.Signals(number).name


def _drain(waiting: list[pa.Table]) -> list[Row]:
    rows = from_table(Row, pa.concat_tables(waiting).combine_chunks()) if waiting else []
    waiting.clear()
    return rows
