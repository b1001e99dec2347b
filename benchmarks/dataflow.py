"""What the pipeline itself costs, with the network taken out. It needs no GPU."""

import argparse
import hashlib
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import pyarrow as pa

from benchmarks.harness import as_work, distinct_archive, seconds, show
from sslvnet import load_model
from sslvnet.imaging.quality import measure
from sslvnet.imaging.retina import load_retina
from sslvnet.inference.answers import Answers
from sslvnet.io.columns import to_table
from sslvnet.io.listing import PAGE, Entry
from sslvnet.model.outputs import LABELS
from sslvnet.screening import stages
from sslvnet.screening.blocks import in_blocks, tensors, with_columns
from sslvnet.screening.decoder import shared_decoder
from sslvnet.screening.job import ScreenJob
from sslvnet.screening.row import Row
from sslvnet.system.allocator import keep_freed_memory
from sslvnet.system.hardware import GPU_BATCH, TEST_DEVICE
from sslvnet.system.threads import core_count
from sslvnet.workflows.screen import screen

SIZE = 448


class Replay:
    """A runtime that takes no time: it gives the same answers for every block."""

    device_name = "none"

    def __init__(self, answers: Answers) -> None:
        self.answers = Answers(*(np.resize(a, (GPU_BATCH, *a.shape[1:])) for a in answers))

    def __call__(self, pixels: np.ndarray) -> Answers:
        return Answers(*(field[: len(pixels)] for field in self.answers))


def _prepared(paths: list[Path]) -> pa.Table:
    return stages.prepare(as_work(paths), (), shared_decoder(SIZE, 60))


def _stand_ins(paths: list[Path]) -> dict[str, Any]:
    """Scorers that find nothing, and that find what the bundled model does in these files."""
    found = load_model(device="cpu").runtime(tensors(_prepared(paths[:28]), "pixels"))
    nothing = found._replace(logits=np.full_like(found.logits, -9), novelty=0 * found.novelty)
    both = {"no findings": nothing, "the model's findings": found}
    return {name: SimpleNamespace(runtime=Replay(a), mode="none") for name, a in both.items()}


def _decode_stage(paths: list[Path]) -> None:
    keep_freed_memory()
    for work in in_blocks([as_work(paths)], 32):
        stages.prepare(work, (), shared_decoder(SIZE, 60))


def _decode_alone(paths: list[Path]) -> None:
    keep_freed_memory()
    cv2.setNumThreads(1)
    for path in paths:
        measure(load_retina(path.read_bytes(), "", SIZE, picture=True))


def _on_every_core(work: Callable[[list[Path]], None], paths: list[Path]) -> float:
    cores = core_count()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(work, [paths[:64]] * cores))
        return len(paths) / seconds(lambda: pool.map(work, [paths[n::cores] for n in range(cores)]))


def null_scorer(options: argparse.Namespace) -> None:
    """The whole job through the GPU dataflow, beside decoding alone on the same cores.

    The rate is the extra files of a long run over its extra time, so start-up does not count.
    """
    count = 3000 * core_count()
    paths = distinct_archive(options.work / "long", count, options.source)
    os.environ |= {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', TEST_DEVICE: "cpu"}
    for name, scorer in _stand_ins(paths).items():
        rates = [
            _on_every_core(work, paths[: count // 3]) for work in (_decode_stage, _decode_alone)
        ]
        short, long = (_night(paths[0].parent, files, scorer) for files in (count // 3, count))
        rate = (count - count // 3) / (long - short)
        show(
            f"null scorer, {name}",
            files_per_second=rate,
            decoding_stage=rates[0],
            share=rate / rates[0],
            decoder_alone=rates[1],
            share_of_that=rate / rates[1],
        )


def _night(archive: Path, files: int, scorer: Any) -> float:
    from sslvnet.cluster import actors

    class ScoreNothing(actors.ScoreRetinas):
        def load(self) -> Any:
            return scorer

    with (
        tempfile.TemporaryDirectory() as out,
        patch.object(actors, "ScoreRetinas", ScoreNothing),
        # For the object store that a machine with a GPU gets.
        patch("sslvnet.cluster.session.has_gpu", return_value=True),
    ):
        job = ScreenJob(archive=str(archive), out=out, limit=files, device="gpu", report=False)
        night = screen(job)
    assert night["screened"] == files, night
    return float(night["seconds"])


def actor(options: argparse.Namespace) -> None:
    """The scoring stage on one thread: alone, then with the copies to pinned memory and to Ray."""
    from sslvnet.cluster.session import connected

    paths = distinct_archive(options.work / "archive", 896, options.source)
    block, scorer = _prepared(paths[:GPU_BATCH]), _stand_ins(paths)["the model's findings"]
    staged = np.zeros((GPU_BATCH, SIZE, SIZE, 3), np.uint8)
    with connected(None):
        import ray

        stored = ray.put(block)

        def with_copies() -> None:
            arrived = ray.get(stored)
            staged[:] = tensors(arrived, "pixels")
            ray.put(stages.score(arrived, scorer))

        calls = {"python": partial(stages.score, block, scorer), "with_copies": with_copies}
        rates = {
            n: GPU_BATCH / np.median([seconds(c) for _ in range(30)]) for n, c in calls.items()
        }
    show("the scoring actor, images a second", **rates)


class MakeUpRows:
    """In place of a worker's three stages."""

    def __init__(self, setup: Any) -> None:
        row = Row(decision="no_finding", labels=["normal"], risk=0.1, quality=0.8, uncertainty=0.4)
        row.written_at = datetime.now(UTC)
        for kind in ("prob", "uncertainty"):
            row.set_by_label(kind, dict.fromkeys(LABELS, 0.1))
        self.row = to_table(Row, [row])

    def __call__(self, work: pa.Table) -> pa.Table:
        hashes = [hashlib.sha256(uri.encode()).hexdigest() for uri in work["uri"].to_pylist()]
        rows = self.row.take(np.zeros(len(work), int))
        return with_columns(
            rows,
            uri=work["uri"],
            source_version=work["version"],
            content_hash=pa.array(hashes),
            position=work["position"],
            **dict.fromkeys(("device", "precision"), pa.repeat("none", len(work))),
        )


def memory(options: argparse.Namespace) -> None:
    """The driver's peak for a backfill whose listing and rows are made up. Take it alone."""

    def pages(root: str, leave_out: str) -> Iterator[list[Entry]]:
        for start in range(0, options.files, PAGE):
            yield [
                Entry(
                    f"{root}/site{n % 20}/day{n // 20_000}/{n // 2}_{('left', 'right')[n % 2]}.jpg",
                    f"500000:{1_700_000_000_000_000_000 + n}",
                    500_000,
                    1.7e9 + n,
                )
                for n in range(start, min(start + PAGE, options.files))
            ]

    began = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch("sslvnet.workflows.screen.night.list_files", pages),
        patch("sslvnet.cluster.actors.ScreenRetinas", MakeUpRows),
    ):
        os.mkdir(archive := f"{scratch}/archive")
        night = screen(
            ScreenJob(
                archive=archive, out=f"{scratch}/out", deadline=options.deadline, report=False
            )
        )
    show(
        f"a backfill of {night['listed']} files",
        screened=night["screened"],
        driver_peak_gb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        seconds=time.perf_counter() - began,
        problems=night["problems"],
    )


def main() -> None:
    measurements = {each.__name__: each for each in (memory, actor, null_scorer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source", type=Path)
    parser.add_argument("--only", nargs="+", choices=measurements, default=list(measurements))
    parser.add_argument("--files", type=int, default=10_000_000, help="In the backfill.")
    parser.add_argument("--deadline", help="Stop the backfill early, such as after 5m.")
    options = parser.parse_args()
    for name in options.only:
        measurements[name](options)


if __name__ == "__main__":
    main()
