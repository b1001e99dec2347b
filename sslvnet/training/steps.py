"""The batch of each step, which depends only on the seed and the step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sslvnet.system.threads import map_ahead

Batch = dict[str, Tensor]
Sample = Callable[[int, int, np.random.Generator], dict[str, np.ndarray]]
"""From an image's row, the epoch and a source of chance."""
_READERS = 4
"""Threads that make a batch's samples, so that waits for a store overlap."""


@dataclass
class Steps(Dataset[Batch]):
    """One worker's share of each step's batch."""

    sample: Sample
    rows: np.ndarray
    weights: np.ndarray
    """How often each of `rows` is drawn in an epoch, on average."""
    batch_size: int
    seed: int
    rank: int
    workers: int
    _epoch: tuple[int, np.ndarray] | None = field(default=None, init=False)

    @property
    def per_epoch(self) -> int:
        return int(self.weights.sum()) // self.batch_size

    def __getitem__(self, step: int) -> Batch:
        epoch, place = divmod(step, self.per_epoch)
        if self._epoch is None or self._epoch[0] != epoch:
            self._epoch = epoch, self.draws(epoch)
        batch = self._epoch[1][place * self.batch_size :][: self.batch_size]

        def make(draw: np.ndarray) -> dict[str, np.ndarray]:
            return self.sample(draw[0], epoch, np.random.default_rng([self.seed, epoch, *draw]))

        samples = list(map_ahead(make, np.array_split(batch, self.workers)[self.rank], _READERS))
        return {key: torch.from_numpy(np.stack([s[key] for s in samples])) for key in samples[0]}

    def draws(self, epoch: int) -> np.ndarray:
        """(row, repeat) pairs, shuffled. A fraction of a weight takes its turn over the epochs."""
        ends = np.append(0, np.cumsum(self.weights))
        turn = np.random.default_rng([self.seed, epoch, 1, 1]).random()
        counts = np.diff(np.floor(ends + turn)).astype(int)
        repeats = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        pairs = np.column_stack([np.repeat(self.rows, counts), repeats])
        return np.random.default_rng([self.seed, epoch]).permutation(pairs)

    def load(self, steps: range, device: torch.device, processes: int) -> Iterator[Batch]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=processes,
            pin_memory=device.type == "cuda",
            worker_init_fn=_one_thread,
            # An S3 client hangs after a fork.
            multiprocessing_context="spawn" if processes else None,
        )
        for batch in loader:
            yield {key: value.to(device, non_blocking=True) for key, value in batch.items()}


def _one_thread(_: int) -> None:
    cv2.setNumThreads(1)
