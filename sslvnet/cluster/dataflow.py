"""The Ray Data pipeline.

A dataset's input must all be in the object store, so the work goes through in waves, each a
dataset. Within one, Ray makes a lost node's blocks again on the others.
"""

import logging
import queue
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError

from sslvnet.cluster import actors, capacity, resources
from sslvnet.cluster.capacity import Patience, Unit
from sslvnet.cluster.session import is_private
from sslvnet.errors import Outage, describe, is_explained
from sslvnet.screening.blocks import in_blocks
from sslvnet.screening.job import ScreenJob
from sslvnet.screening.order import Order
from sslvnet.screening.row import SCHEMA
from sslvnet.screening.stages import decoded
from sslvnet.system.hardware import GPU_BATCH

Tables = Generator[pa.Table, None, None]

WAVE_FILES = 2**19
_WAVE_BLOCKS, _CPU_BLOCK = 4096, 16
_FRUITLESS_TRIES = 3
_ACTOR_BYTES = 1.5 * 2**30
_CORES_A_GPU = 64
_NOTHING = SCHEMA.empty_table()


def screen_on_ray(order: Order) -> Tables:
    unit = yield from _first_worker(order)
    resources.require_visible_everywhere(order.shared)
    brief = replace(order.bundle, seen=[], held_out={}, training={})
    # An older bundle's id is stored in it, and a copy would work out another.
    vars(brief)["model_id"] = order.bundle.model_id
    weights = ray.put(np.frombuffer(order.bundle.read_weights(), np.uint8))
    setup = actors.Setup(
        brief, weights, ray.put(order.known), order.out, order.job.decode_seconds, order.shared[:1]
    )
    for work in in_blocks(order.work, WAVE_FILES):
        yield from _wave(work, unit, order, setup)


def _first_worker(order: Order) -> Generator[pa.Table, None, Unit]:
    with closing(capacity.waiting_for_workers(order.job.device, 1, order.job.wait)) as waiting:
        while not (unit := next(waiting)):
            yield _NOTHING
    return unit


def _wave(work: pa.Table, unit: Unit, order: Order, setup: actors.Setup) -> Tables:
    """If Ray gives up on a dataset, a new one takes the files that have no row yet."""
    work = work.append_column("position", pa.array(np.arange(len(work))))
    missing, fruitless = np.ones(len(work), bool), 0
    while before := int(missing.sum()):
        cause = "the pipeline ended early"
        try:
            with closing(_arrivals(work.filter(missing), unit, order, setup)) as arrivals:
                for table in arrivals:
                    yield _new_rows(table, missing, order) if len(table) else _NOTHING
        except ExecutionTimeoutError as error:
            raise Outage(
                "The cluster's workers have stopped answering, or are all taken."
            ) from error
        except ray.exceptions.RayError as error:
            cause = _lost_to(error)
        fruitless = fruitless + 1 if missing.sum() == before else 0
        if fruitless == _FRUITLESS_TRIES:
            raise Outage(f"The cluster keeps losing workers before any file is screened: {cause}")


def _new_rows(table: pa.Table, missing: np.ndarray, order: Order) -> pa.Table:
    """Those not seen before, which it strikes from `missing`."""
    positions = table["position"].to_numpy()
    table = table.filter(missing[positions])
    missing[positions] = False
    for i in decoded(table)[:1].tolist():
        order.note_device(table["device"][i].as_py(), table["precision"][i].as_py())
    return table.select(SCHEMA.names)


def _lost_to(error: Exception) -> str:
    """What the cluster did wrong. A fault in our own code, or a disk's, is raised as itself."""
    cause: BaseException = error
    while isinstance(cause, ray.exceptions.RayTaskError):
        cause = cause.cause
    if isinstance(cause, ray.exceptions.RayError):
        return describe(cause).splitlines()[0]
    raise cause if is_explained(cause) else error


def _arrivals(work: pa.Table, unit: Unit, order: Order, setup: actors.Setup) -> Tables:
    """One dataset's output. A thread pulls it, since Ray Data would block while it has none."""
    arrived: queue.Queue[pa.Table | Exception | None] = queue.Queue(64)
    stopping, made = threading.Event(), list[Any]()

    def hand_over(item: pa.Table | Exception | None) -> bool:
        while not stopping.is_set():
            try:
                arrived.put(item, timeout=capacity.POLL_SECONDS)
                return True
            except queue.Full:
                continue
        return False

    def pull() -> None:
        try:
            made.append(dataset := _dataset(work, unit, order.job, setup))
            batches = dataset.iter_batches(
                batch_size=None, batch_format="pyarrow", prefetch_batches=0
            )
            with closing(iter(batches)) as tables:
                all(map(hand_over, tables))
            hand_over(None)
        except Exception as error:
            hand_over(error)

    thread = threading.Thread(target=pull, daemon=True)
    thread.start()
    patience = Patience(order.job.wait)
    try:
        while True:
            try:
                item = arrived.get(timeout=capacity.POLL_SECONDS)
            except queue.Empty:
                if lacking := [need for need in {unit, "CPU"} if not capacity.present(need)]:
                    patience.check(f"a {lacking[0]} to go on with")
                else:
                    patience.renew()
                yield _NOTHING
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
            patience.renew()
    finally:
        stopping.set()
        # Ray Data has no call that cancels a dataset. Its finaliser does, once a block has come.
        # Before that, the first block or the end of the session stops it.
        for dataset in made:
            dataset.__del__()
        thread.join(2)


def _dataset(work: pa.Table, unit: Unit, job: ScreenJob, setup: actors.Setup) -> Any:
    context = ray.data.DataContext.get_current()
    context.print_on_execution_start = False
    context.actor_init_retry_on_errors = False
    context.raise_original_map_exception = True
    # Beyond `wait`, allow for a block in which every file hangs the decoder twice.
    context.execution_no_progress_timeout_s = job.wait + 2 * GPU_BATCH * job.decode_seconds
    # A block that was split would have to be copied together again.
    context.target_max_block_size = 2**30
    # Half of the cores would be kept for writing overlays, which needs few.
    context.op_resource_reservation_ratio = 0.1
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)

    # An actor takes a while to start, so a few files are not worth many.
    most = min(job.max_workers or len(work), -(-len(work) // _CPU_BLOCK))
    if is_private():
        room = int(capacity.present("memory") // _ACTOR_BYTES) if unit == "CPU" else most
        most = min(most, capacity.present(unit), max(room, 1))
    # Small enough to give every core several, so that they finish together.
    share = max(len(work) // (8 * max(capacity.present("CPU"), 1)), 2)
    rows = min(share, GPU_BATCH if unit == "GPU" else max(_CPU_BLOCK, len(work) // _WAVE_BLOCKS))
    # A second call overlaps one block's reads, writes or copies with another's sums.
    calls = 3 if unit == "GPU" else 2
    pool = ray.data.ActorPoolStrategy(
        min_size=1,
        max_size=most,
        initial_size=int(np.clip(capacity.present(unit), 1, most)),
        max_concurrent_calls_per_actor=calls,
        max_tasks_in_flight_per_actor=2 * calls,
        enable_true_multi_threading=True,
    )
    each_block: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow"}
    on_pool = each_block | {"compute": pool, "fn_constructor_args": [setup]}
    dataset = ray.data.from_blocks(list(in_blocks([work.combine_chunks()], rows)))
    if unit == "CPU":
        dataset = dataset.map_batches(actors.ScreenRetinas, num_cpus=1, **on_pool)
    else:
        tasks = ray.data.TaskPoolStrategy(size=_CORES_A_GPU * most)
        on_cpus = each_block | {"compute": tasks, "fn_args": [setup]}
        # Ray Data holds CPUs back for later stages, so whole ones would leave cores idle.
        dataset = dataset.map_batches(actors.read_and_decode, num_cpus=0.7, **on_cpus)
        dataset = dataset.map_batches(
            actors.ScoreRetinas, num_gpus=1, num_cpus=0, **on_pool | {"batch_size": rows}
        )
        dataset = dataset.map_batches(actors.write_overlays, num_cpus=0.1, **on_cpus)
    dataset.set_name("sslvnet_screen")
    return dataset
