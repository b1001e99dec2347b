"""Ask the cluster for workers, and wait for them.

A job cannot learn what a cluster may grow to. It makes a demand, which the autoscaler sees.
"""

import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from tqdm import tqdm

from sslvnet.cluster.session import is_private
from sslvnet.errors import Outage, UserError
from sslvnet.system.hardware import held_gpu

Unit = Literal["CPU", "GPU"]
POLL_SECONDS = 0.25
_QUIET_SECONDS, _REMIND_SECONDS = 2, 60


def present(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def await_workers(device: str, count: int, seconds: float) -> Unit:
    """Returns once `count` workers can run together, with what each of them will hold."""
    with closing(waiting_for_workers(device, count, seconds)) as waiting:
        return next(filter(None, waiting))


def waiting_for_workers(
    device: str, count: int, seconds: float
) -> Generator[Unit | None, None, None]:
    """As `await_workers`, but yields None while it waits, so that the caller can keep time."""
    patience = Patience(seconds)
    if device == "auto" and not (is_private() or present("CPU") or present("GPU")):
        # The autoscaler places groups before tasks. If it can add a GPU node, the task fits there.
        with _demand("GPU", 1):
            task = ray.remote(num_cpus=1)(_any_core).remote()
            try:
                while not (present("CPU") or present("GPU")):
                    patience.check("a first worker, with a GPU if the cluster can add one")
                    time.sleep(POLL_SECONDS)
                    yield None
            finally:
                ray.cancel(task)
    unit: Unit = "GPU" if device == "gpu" or (device == "auto" and present("GPU")) else "CPU"
    wanted = _some(count, unit)
    if is_private() and present(unit) < count:
        remedy = "fewer workers" if present(unit) else "--device cpu"
        raise UserError(
            f"The job needs {wanted}, and this machine has {present(unit)}. "
            f"Use {remedy}, or a cluster's --address."
        )
    while True:
        with _demand(unit, count) as group:
            try:
                yield from _await([group.ready()], patience, wanted)
                if unit == "GPU":
                    checks = [_check_gpu(group, index) for index in range(count)]
                    yield from _await(checks, patience, f"{wanted} to answer")
                break
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            # A spot node can go as soon as it has come.
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.NodeDiedError):
                patience.check(wanted)
    yield unit


class Patience:
    """Says what is being waited for, now and then, and gives up in the end."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.renew()

    def renew(self) -> None:
        self.began, self.speak_at = time.monotonic(), float(_QUIET_SECONDS)

    def check(self, wanted: str) -> None:
        waited = time.monotonic() - self.began
        if waited < min(self.speak_at, self.seconds):
            return
        state = f"In use or free, the cluster has {_some(present('CPU'), 'CPU')}"
        state += f" and {_some(present('GPU'), 'GPU')}."
        if waited >= self.seconds:
            raise Outage(
                f"Gave up after waiting {waited:.0f} s for {wanted}. {state} "
                "Check its autoscaler's limits and log (`ray status`), or raise --wait."
            )
        tqdm.write(f"Waiting up to {self.seconds - waited:.0f} s for {wanted}. {state}", sys.stderr)
        self.speak_at = waited + _REMIND_SECONDS


def _some(count: int, unit: Unit) -> str:
    return f"{count} {unit}{'s' * (count != 1)}"


def _await(tasks: list[Any], patience: Patience, wanted: str) -> Iterator[None]:
    while ray.wait(tasks, num_returns=len(tasks), timeout=POLL_SECONDS)[1]:
        patience.check(wanted)
        yield None
    ray.get(tasks)


def _any_core() -> None:
    """A task that is only a demand."""


@contextmanager
def _demand(unit: Unit, count: int) -> Iterator[Any]:
    group = placement_group([{unit: 1}] * count)
    try:
        yield group
    finally:
        remove_placement_group(group)


def _check_gpu(group: Any, index: int) -> Any:
    place = PlacementGroupSchedulingStrategy(group, index)
    return ray.remote(held_gpu).options(num_cpus=0, num_gpus=1, scheduling_strategy=place).remote()
