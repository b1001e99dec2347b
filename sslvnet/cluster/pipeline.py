"""Screen files on Ray Data, and hand back each one's row exactly once."""

import logging
import queue
import threading
import time
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import ray
import ray.data

from sslvnet.cluster import actors, resources
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.bundle import Bundle
from sslvnet.screening.plan import Row, Work

_CPU_CHUNK, _GPU_CHUNK = 16, 64
_WAVE_CHUNKS = 8192
_FRUITLESS_WAVES = 3
_ACTOR_BYTES = 1.5 * 2**30


def screen_files(
    work: list[Work], bundle: Bundle, out: str, shared: tuple[str, ...], decode_seconds: float
) -> Generator[list[Row], None, None]:
    """Yields at least twice a second, if only an empty list, so that the caller keeps time.

    Every node must see the `shared` paths. Nodes that join later check the first, which stays.
    """
    resources.require_visible_everywhere(shared)
    brief = replace(bundle, seen=[], training={})
    weights = ray.put(bundle.read_weights())
    setup = actors.Setup(brief, weights, out, decode_seconds, shared[:1])
    pending = {item.uri: item for item in work}
    fruitless = 0
    while pending:
        before = len(pending)
        for rows in _wave(list(pending.values()), setup):
            yield [row for row in rows if pending.pop(row["uri"], None)]
        fruitless = fruitless + 1 if len(pending) == before else 0
        if fruitless == _FRUITLESS_WAVES:
            raise UserError("The cluster keeps losing nodes before any file is screened.")


def _wave(work: list[Work], setup: actors.Setup) -> Generator[list[Row], None, None]:
    """One dataset. It ends early if a node dies, since that node's chunks would wait for it."""
    dataset = _dataset(work, setup)
    arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def drain() -> None:
        try:
            for bundle in dataset.iter_internal_ref_bundles():
                for block in ray.get(list(bundle.block_refs)):
                    for chunk in actors.from_block(block):
                        arrived.put(chunk)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    nodes, checked = set(resources.live_nodes()), time.monotonic()
    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    try:
        while True:
            try:
                chunk = arrived.get(timeout=0.5)
            except queue.Empty:
                chunk = []
            if chunk is None:
                return
            if isinstance(chunk, actors.Breakdown):
                raise UserError(chunk.message)
            if isinstance(chunk, Exception):
                if nodes <= set(resources.live_nodes()):
                    raise chunk
                return
            yield chunk
            if time.monotonic() - checked > 2:
                before, nodes, checked = nodes, set(resources.live_nodes()), time.monotonic()
                if not before <= nodes:
                    return
    finally:
        while thread.is_alive():
            if executor := dataset._current_executor:
                executor.shutdown(force=True)
                thread.join(2)
                break
            thread.join(0.05)


def _dataset(work: list[Work], setup: actors.Setup) -> ray.data.Dataset:
    context = ray.data.DataContext.get_current()
    context.print_on_execution_start = False
    context.actor_init_retry_on_errors = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)

    unit = "GPU" if resources.attainable("GPU") else "CPU"
    most, now = resources.attainable(unit), resources.present(unit)
    if not most:
        raise UserError("The cluster has no CPUs for work, and cannot add any.")
    if unit == "CPU" and most == now:
        most = now = max(min(now, int(resources.present("memory") // _ACTOR_BYTES)), 1)
    size = (
        _GPU_CHUNK if unit == "GPU" else int(min(_CPU_CHUNK, max(-(-len(work) // (4 * most)), 2)))
    )
    starts = range(0, len(work), size)[:_WAVE_CHUNKS]
    # An actor takes seconds to start, so a few files are not worth many.
    most = min(most, -(-len(work) // _CPU_CHUNK))
    # A second call overlaps one chunk's requests to the store, or copies to the GPU, with another's sums.
    calls = (
        1 if unit == "CPU" and storage.is_local(work[0].uri) and storage.is_local(setup.out) else 2
    )
    pool = ray.data.ActorPoolStrategy(
        min_size=1,
        max_size=most,
        initial_size=max(min(now, most), 1),
        max_tasks_in_flight_per_actor=calls + 1,
        max_concurrent_calls_per_actor=calls,
        enable_true_multi_threading=True,
    )
    each_block: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
    on_pool = each_block | {"compute": pool, "fn_constructor_args": [setup]}
    dataset: ray.data.Dataset = ray.data.from_blocks(
        [actors.to_block(work[i : i + size]) for i in starts]
    )
    if unit == "CPU":
        dataset = dataset.map_batches(actors.ScreenRetinas, num_cpus=1, **on_pool)
    else:
        on_cpus = each_block | {"fn_args": [setup], "num_cpus": 1}
        dataset = dataset.map_batches(actors.read_and_decode, **on_cpus)
        dataset = dataset.map_batches(actors.ScoreRetinas, num_gpus=1, num_cpus=0, **on_pool)
        dataset = dataset.map_batches(actors.write_overlays, **on_cpus)
    dataset.set_name("sslvnet_screen")
    return dataset
