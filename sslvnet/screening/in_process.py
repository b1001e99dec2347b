"""Run the three stages on this process's threads and CPUs. For a few files, Ray would not repay its start."""

import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait

import pyarrow as pa

from sslvnet.inference.predictor import Predictor
from sslvnet.model.bundle import Bundle
from sslvnet.screening import stages
from sslvnet.screening.blocks import in_blocks
from sslvnet.screening.decoder import shared_decoder
from sslvnet.screening.order import Order
from sslvnet.screening.row import SCHEMA
from sslvnet.system.threads import core_count

_BLOCK_FILES, _MOST_THREADS = 4, 8
_predictors: dict[tuple[str, int], Predictor] = {}
_loading = threading.Lock()


def screen_here(order: Order) -> Generator[pa.Table, None, None]:
    """Tables of rows, in the order of the work. One comes at least twice a second, if only empty."""
    bundle, job = order.bundle, order.job
    threads = min(core_count(), job.max_workers or _MOST_THREADS, _MOST_THREADS)
    stop = threading.Event()

    def screen(number: int, work: pa.Table) -> pa.Table:
        size = bundle.architecture.image_size
        decoder = shared_decoder(size, job.decode_seconds, number % threads)
        block = stages.prepare(work, order.known, decoder, stop)
        if len(stages.decoded(block)):
            predictor = _predictor(bundle, threads)
            block = stages.score(block, predictor)
            order.note_device(predictor.runtime.device_name, predictor.mode)
        return stages.explain(block, bundle, order.out)

    blocks, pool = enumerate(in_blocks(order.work, _BLOCK_FILES)), ThreadPoolExecutor(threads)
    running: deque[Future[pa.Table]] = deque()
    try:
        while True:
            while len(running) < 2 * threads and (block := next(blocks, None)):
                running.append(pool.submit(screen, *block))
            if not running:
                return
            done = wait([running[0]], timeout=0.25).done
            yield running.popleft().result() if done else SCHEMA.empty_table()
    finally:
        # Nothing may write a picture once the run has let go of OUT.
        stop.set()
        pool.shutdown(cancel_futures=True)


def _predictor(bundle: Bundle, threads: int) -> Predictor:
    key = bundle.model_id, threads
    with _loading:
        if key not in _predictors:
            _predictors.clear()
            _predictors[key] = Predictor(bundle, device="cpu", threads=threads)
        return _predictors[key]
