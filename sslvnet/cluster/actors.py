"""The screening stages as Ray Data sees them. These names are what the dashboard shows."""

from collections.abc import Container
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import pyarrow as pa
import ray

from sslvnet.cluster.resources import require_visible
from sslvnet.inference.predictor import Predictor
from sslvnet.model.bundle import Bundle
from sslvnet.screening import stages
from sslvnet.screening.blocks import with_columns
from sslvnet.screening.decoder import shared_decoder
from sslvnet.system.allocator import keep_freed_memory
from sslvnet.system.hardware import held_gpu

CARRIED = ("position", "device", "precision")
"""Columns that the driver needs beside the rows."""


@dataclass(frozen=True)
class Setup:
    bundle: Bundle
    weights: "ray.ObjectRef[Any]"
    known: "ray.ObjectRef[Container[str]]"
    """The object store sends each of these two to a node once."""
    out: str
    decode_seconds: float
    shared_paths: tuple[str, ...]


@lru_cache(1)
def _settle_in(known: "ray.ObjectRef[Container[str]]", shared: tuple[str, ...]) -> Container[str]:
    require_visible(shared)
    cv2.setNumThreads(1)
    keep_freed_memory()
    return ray.get(known)


def read_and_decode(work: pa.Table, setup: Setup) -> pa.Table:
    decoder = shared_decoder(setup.bundle.architecture.image_size, setup.decode_seconds)
    return stages.prepare(work, _settle_in(setup.known, setup.shared_paths), decoder)


def write_overlays(block: pa.Table, setup: Setup) -> pa.Table:
    _settle_in(setup.known, setup.shared_paths)
    rows = stages.explain(block, setup.bundle, setup.out)
    return with_columns(rows, **{name: block[name] for name in CARRIED})


class ScoreRetinas:
    """One for each GPU."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.trouble = setup, None
        keep_freed_memory()
        try:
            self.predictor = self.load()
        # Raised here, it would reach the driver only as the news that an actor had died.
        except Exception as error:
            self.trouble = error

    def load(self) -> Predictor:
        device = held_gpu() if ray.get_gpu_ids() else "cpu"
        weights = memoryview(ray.get(self.setup.weights))
        return Predictor(self.setup.bundle, weights, device=device, threads=1)

    def __call__(self, block: pa.Table) -> pa.Table:
        if self.trouble:
            raise self.trouble
        return stages.score(block, self.predictor)


class ScreenRetinas(ScoreRetinas):
    """One for each core, when there is no GPU. It runs all three stages, so none can starve."""

    def __call__(self, block: pa.Table) -> pa.Table:
        return write_overlays(super().__call__(read_and_decode(block, self.setup)), self.setup)
