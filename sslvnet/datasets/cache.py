"""Decoded images in memory-mapped shards, so that each is decoded once and none must fit in RAM."""

import io
import json
from collections.abc import Callable, Sequence

import numpy as np

from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.retina import load_retina
from sslvnet.io import storage
from sslvnet.system.threads import map_ahead

SHARD = 256


class Shards:
    """Equal-shaped arrays, one per image, in numbered files under `folder`."""

    def __init__(self, folder: str, count: int, scratch: str) -> None:
        self.folder, self.count, self.scratch = folder, count, scratch
        self._open: dict[int, np.ndarray] = {}

    def __getitem__(self, index: int) -> np.ndarray:
        shard, row = divmod(index, SHARD)
        if (array := self._open.get(shard)) is None:
            array = np.load(storage.local_copy(self.path(shard), self.scratch), mmap_mode="r")
            # Each map holds a file descriptor.
            self._open = {**self._open, shard: array} if len(self._open) < 256 else {shard: array}
        return array[row]

    def path(self, shard: int, suffix: str = "npy") -> str:
        return storage.join(self.folder, f"{shard:06d}.{suffix}")

    def fill(self, make: Callable[[int, range], np.ndarray], rank: int, workers: int) -> None:
        """Write this worker's share of the shards that do not exist yet."""
        for shard in range(rank, -(-self.count // SHARD), workers):
            if not storage.exists(self.path(shard)):
                buffer = io.BytesIO()
                np.save(buffer, make(shard, range(self.count)[shard * SHARD :][:SHARD]))
                storage.write(self.path(shard), buffer.getvalue())


class PixelCache(Shards):
    def decode(self, uris: Sequence[str], size: int, rank: int, workers: int, threads: int) -> None:
        def load(index: int) -> np.ndarray | str:
            try:
                return load_retina(storage.read(uris[index]), uris[index], size).pixels
            except NotScored as problem:
                return str(problem)

        def make(shard: int, rows: range) -> np.ndarray:
            pixels, problems = np.zeros((len(rows), size, size, 3), np.uint8), {}
            for index, result in zip(rows, map_ahead(load, rows, threads), strict=True):
                if isinstance(result, str):
                    problems[index] = result
                else:
                    pixels[index - rows.start] = result
            storage.write(self.path(shard, "json"), json.dumps(problems).encode())
            return pixels

        self.fill(make, rank, workers)

    def problems(self) -> dict[int, str]:
        """Why each image that could not be decoded was not, once every shard is written."""
        notes = (storage.read(self.path(shard, "json")) for shard in range(-(-self.count // SHARD)))
        return {int(index): why for note in notes for index, why in json.loads(note).items()}
