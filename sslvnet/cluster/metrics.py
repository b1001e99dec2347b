"""Export a run's figures through Ray's metrics.

A detached actor holds them, so that Prometheus still finds last night's after the job has ended.
"""

import threading
import time
from collections.abc import Callable

import ray
from ray.util.metrics import Gauge
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sslvnet.results.run import DECISIONS, STATUSES, Run

Sample = tuple[str, tuple[tuple[str, str], ...]]

_GAUGES = {
    "images_per_second": ("Files finished a second, while a run lasts.", ()),
    "backlog": ("Files waiting to be screened.", ()),
    "files": ("Files in the latest run, by status.", ("status",)),
    "decisions": ("Images in the latest run, by decision.", ("decision",)),
    "last_run_clean": ("1 if the last finished run was clean, else 0.", ()),
    "last_success_timestamp": ("When a run last ended without failing, in Unix seconds.", ()),
}


class ScreeningMetrics:
    def __init__(self) -> None:
        self.gauges = {
            n: Gauge(f"sslvnet_{n}", text, ("out", *tags)) for n, (text, tags) in _GAUGES.items()
        }
        self.values: dict[Sample, float] = {}
        threading.Thread(target=self._export, daemon=True).start()

    def update(self, values: dict[Sample, float]) -> None:
        self.values = self.values | values

    def _export(self) -> None:
        # Ray forgets a gauge that is not set again.
        while True:
            for (name, tags), value in self.values.items():
                self.gauges[name].set(value, dict(tags))
            time.sleep(1)


def publisher(out: str) -> Callable[[Run], None]:
    holder = (
        ray.remote(ScreeningMetrics)
        .options(
            name="ScreeningMetrics",
            namespace="sslvnet",
            lifetime="detached",
            get_if_exists=True,
            num_cpus=0,
            max_restarts=-1,
            # A submitted job's driver runs on the head, which is what Prometheus scrapes.
            scheduling_strategy=NodeAffinitySchedulingStrategy(
                ray.get_runtime_context().get_node_id(), soft=True
            ),
        )
        .remote()
    )

    def publish(run: Run) -> None:
        where, running = (("out", out),), run.outcome == "running"
        values: dict[Sample, float] = {
            ("images_per_second", where): run.images_per_second * running,
            ("backlog", where): run.pending,
        }
        values |= {
            ("files", (*where, ("status", s))): getattr(run, s) for s in (*STATUSES, "unchanged")
        }
        values |= {("decisions", (*where, ("decision", d))): getattr(run, d) for d in DECISIONS}
        if not running:
            values["last_run_clean", where] = float(run.outcome == "clean")
            if run.outcome != "failed":
                values["last_success_timestamp", where] = time.time()
        sent = holder.update.remote(values)
        if not running:
            ray.wait([sent], timeout=30)

    return publish
