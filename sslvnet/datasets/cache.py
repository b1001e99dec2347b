"""Decoded images in shards, so that each is decoded once and none must fit in RAM."""

import io
import json
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from sslvnet.errors import Outage
from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.reading import read_retina
from sslvnet.io import storage
from sslvnet.system.threads import map_ahead

SHARD = 256
_HEADER = 128
"""The length of numpy's header, for arrays of a few dimensions."""


class Shards:
    """Equal-shaped arrays, one per image, in numbered files under `folder`.

    An array is read by its byte range, so a worker fetches only the images that it trains on.
    """

    def __init__(self, folder: str, count: int) -> None:
        self.folder, self.count, self.shards = folder, count, range(-(-count // SHARD))
        self._row: np.dtype | None = None

    def __getitem__(self, index: int) -> np.ndarray:
        shard, row = divmod(int(index), SHARD)
        if self._row is None:
            header = io.BytesIO(storage.read(self.path(shard), _HEADER))
            np.lib.format.read_magic(header)
            shape, _, kind = np.lib.format.read_array_header_1_0(header)
            self._row = np.dtype((kind, shape[1:]))
        start = _HEADER + row * self._row.itemsize
        files = storage.filesystem(self.folder)
        data = files.cat_file(self.path(shard), start=start, end=start + self._row.itemsize)
        return np.frombuffer(data, self._row)[0]

    def stack(self, rows: Iterable[int]) -> np.ndarray:
        return np.stack(list(map_ahead(self.__getitem__, rows, threads=8)))

    def whole(self) -> np.ndarray:
        return np.concatenate(
            [np.load(io.BytesIO(storage.read(self.path(n)))) for n in self.shards]
        )

    def beside(self, name: str) -> "Shards":
        """Other arrays for the same images."""
        return Shards(storage.join(storage.parent_of(self.folder), name), self.count)

    def path(self, shard: int, suffix: str = "npy") -> str:
        return storage.join(self.folder, f"{shard:06d}.{suffix}")

    def fill(self, make: Callable[[int, range], np.ndarray], rank: int, workers: int) -> None:
        """Write this worker's share of the shards that do not exist yet."""
        for shard in self.shards[rank::workers]:
            if not storage.exists(self.path(shard)):
                buffer = io.BytesIO()
                arrays = make(shard, range(self.count)[shard * SHARD :][:SHARD])
                np.save(buffer, np.ascontiguousarray(arrays))
                storage.write(self.path(shard), buffer.getvalue())


class PixelCache(Shards):
    def decode(self, uris: Sequence[str], size: int, rank: int, workers: int, threads: int) -> None:
        def load(index: int) -> np.ndarray | str:
            try:
                return read_retina(uris[index], size).pixels
            except NotScored as problem:
                if problem.status == "deferred":
                    raise Outage(f"Cannot read {uris[index]}: {problem}") from problem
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
        notes = (storage.read(self.path(shard, "json")) for shard in self.shards)
        return {int(index): why for note in notes for index, why in json.loads(note).items()}
