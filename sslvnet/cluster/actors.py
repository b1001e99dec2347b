"""The screening stages as Ray Data sees them. The class names are what the dashboard shows.

A block holds one pickled chunk, so a stage's output leaves as soon as its chunk is done.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import pyarrow as pa
import ray

from sslvnet.cluster.resources import require_visible
from sslvnet.errors import UserError, describe
from sslvnet.model.bundle import Bundle
from sslvnet.screening import stages
from sslvnet.screening.decoder import Decoder
from sslvnet.system.allocator import keep_freed_memory


@dataclass(frozen=True)
class Setup:
    bundle: Bundle
    weights: "ray.ObjectRef[bytes]"
    """The object store sends it to each node once."""
    out: str
    decode_seconds: float
    shared_paths: tuple[str, ...]


@dataclass(frozen=True)
class Breakdown:
    """A fault that is no file's, such as a full disk. It travels on in place of the chunk."""

    message: str


def to_block(chunk: Any) -> pa.Table:
    return pa.table({"chunk": pa.array([pickle.dumps(chunk, 5)], pa.large_binary())})


def from_block(block: pa.Table) -> list[Any]:
    return [pickle.loads(cell.as_buffer()) for cell in block["chunk"]]


def _apply(step: Callable[[Any], Any], block: pa.Table) -> pa.Table:
    (chunk,) = from_block(block)
    try:
        return to_block(chunk if isinstance(chunk, Breakdown) else step(chunk))
    except (OSError, UserError) as error:
        return to_block(Breakdown(describe(error)))


@cache
def _decoder(size: int, seconds: float, shared_paths: tuple[str, ...]) -> Decoder:
    require_visible(shared_paths)
    return Decoder(size, seconds)


def _prepare(chunk: Any, setup: Setup) -> list[stages.Item]:
    size = setup.bundle.architecture.image_size
    return stages.prepare(chunk, _decoder(size, setup.decode_seconds, setup.shared_paths))


def _explain(items: list[stages.Item], setup: Setup) -> Any:
    require_visible(setup.shared_paths)
    cv2.setNumThreads(1)
    return stages.explain(items, setup.out, setup.bundle.model_id)


def read_and_decode(block: pa.Table, setup: Setup) -> pa.Table:
    return _apply(lambda chunk: _prepare(chunk, setup), block)


def write_overlays(block: pa.Table, setup: Setup) -> pa.Table:
    return _apply(lambda items: _explain(items, setup), block)


class ScoreRetinas:
    """One for each GPU."""

    def __init__(self, setup: Setup) -> None:
        import torch

        from sslvnet.inference.predictor import Predictor

        keep_freed_memory()
        torch.set_num_threads(1)
        self.setup = setup
        on_gpu = ray.get_gpu_ids() and torch.cuda.is_available()
        self.predictor = Predictor(
            setup.bundle, ray.get(setup.weights), device="cuda" if on_gpu else "cpu"
        )

    def __call__(self, block: pa.Table) -> pa.Table:
        return _apply(self.step, block)

    def step(self, chunk: Any) -> Any:
        return stages.score(chunk, self.predictor)


class ScreenRetinas(ScoreRetinas):
    """One for each core, when there is no GPU. It runs all three stages, so none can starve."""

    def step(self, chunk: Any) -> Any:
        return _explain(super().step(_prepare(chunk, self.setup)), self.setup)
