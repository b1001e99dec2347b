"""Score photographs with a bundle. The network runs once an image."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.quality import Measures, measure
from sslvnet.imaging.reading import read_retina
from sslvnet.imaging.retina import Retina
from sslvnet.inference.answers import Answers
from sslvnet.inference.judgement import judge
from sslvnet.inference.prediction import Prediction
from sslvnet.inference.runtimes.precision import choose_mode, make_runtime
from sslvnet.io import storage
from sslvnet.model.bundle import Bundle
from sslvnet.system.hardware import has_gpu
from sslvnet.system.threads import default_threads, map_ahead

Location = str | os.PathLike[str]


class Predictor:
    def __init__(
        self,
        bundle: Bundle,
        weights: bytes | memoryview | None = None,
        *,
        device: str | None = None,
        mode: str | None = None,
        threads: int | None = None,
    ) -> None:
        """By default: a GPU if there is one, the fastest faithful `mode`, and every core."""
        self.bundle, self.threads = bundle, threads or default_threads()
        device = str(device or ("cuda" if has_gpu() else "cpu"))
        self.mode = mode or choose_mode(bundle, device)
        weights = weights or bundle.read_weights()
        self.runtime = make_runtime(bundle, weights, self.mode, device, self.threads)

    def predict(self, paths: Location | Iterable[Location]) -> list[Prediction]:
        """One prediction a path, in order. A file that cannot be scored gets a status and a reason."""
        uris = [
            storage.resolve(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)
        ]
        return [prediction for prediction, _ in self.stream(uris)]

    def stream(self, uris: Sequence[str]) -> Iterator[tuple[Prediction, Retina | None]]:
        """As `predict`, a batch at a time, with the pixels that the model saw."""
        size = max(self.runtime.batch_size, self.threads)
        loading = zip(uris, map_ahead(self._load, uris, self.threads, 2 * size), strict=True)
        while batch := list(islice(loading, size)):
            ready = [item for _, item in batch if not isinstance(item, NotScored)]
            pixels = np.array([retina.pixels for retina, _ in ready])
            scored = iter(self.score(pixels, [measures for _, measures in ready]))
            for uri, item in batch:
                if isinstance(item, NotScored):
                    yield Prediction(uri=uri, status=item.status, reason=item.reason), None
                else:
                    yield replace(next(scored), uri=uri), item[0]

    def score(self, pixels: np.ndarray, measures: Sequence[Measures]) -> list[Prediction]:
        """Predictions for (N, S, S, 3) cropped retinas."""
        return judge(self.bundle, self.runtime(pixels), measures) if len(pixels) else []

    def outputs(self, images: Iterable[np.ndarray]) -> Answers:
        remaining = iter(images)
        batches = iter(lambda: list(islice(remaining, self.runtime.batch_size)), [])
        return Answers.join(self.runtime(np.stack(batch)) for batch in batches)

    def heat_map(self, pixels: np.ndarray, label: str) -> np.ndarray:
        """Grad-CAM for any label of one cropped retina, found or not."""
        output = self.bundle.operating_point.names.index(label)
        return self.runtime(pixels[None]).heat_map(0, output)

    def _load(self, uri: str) -> tuple[Retina, Measures] | NotScored:
        try:
            retina = read_retina(uri, self.bundle.architecture.image_size)
        except NotScored as problem:
            return problem
        return retina, measure(retina)
