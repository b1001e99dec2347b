"""Score photographs with a bundle. The backbones run once an image."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch

from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.quality import CLEAR, Measures, measure
from sslvnet.imaging.retina import Retina, load_retina
from sslvnet.inference import triage
from sslvnet.inference.gate import gate
from sslvnet.inference.gradcam import grad_cam
from sslvnet.inference.novelty import embed, novelty
from sslvnet.inference.prediction import Prediction
from sslvnet.inference.runtimes.precision import choose_mode, make_runtime
from sslvnet.inference.uncertainty import sampled_logits
from sslvnet.io import storage
from sslvnet.model.bundle import Bundle
from sslvnet.model.head import Features
from sslvnet.model.outputs import REFERABLE
from sslvnet.model.weights import build_network, section, unpack
from sslvnet.system.hardware import default_device
from sslvnet.system.threads import map_ahead

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Outputs:
    """The network's answers for N images, before any operating point."""

    logits: np.ndarray
    """(N, outputs), without dropout."""
    samples: np.ndarray
    """(N, 20, outputs), with dropout."""
    embeddings: np.ndarray

    @staticmethod
    def join(parts: Iterable["Outputs"]) -> "Outputs":
        return Outputs(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


class Predictor:
    def __init__(
        self,
        bundle: Bundle,
        weights: bytes | None = None,
        *,
        device: str | None = None,
        mode: str | None = None,
        threads: int | None = None,
    ) -> None:
        """By default: a GPU if there is one, the fastest faithful `mode`, and torch's threads."""
        self.bundle = bundle
        self.threads = threads or torch.get_num_threads()
        tensors = unpack(weights or bundle.read_weights())
        network = build_network(bundle, tensors)
        place = torch.device(device) if device else default_device()
        self.mode = mode or choose_mode(bundle, place)
        key = f"{bundle.weights_sha256} {bundle.architecture}"
        self.runtime = make_runtime(
            network, self.mode, section(tensors, "int8"), key, place, self.threads
        )
        self.head = network.head
        self.gate_line = section(tensors, "novelty")

    def predict(self, paths: Location | Iterable[Location]) -> list[Prediction]:
        """One prediction a path, in order. A file that cannot be scored gets a status and a reason."""
        uris = [
            storage.resolve(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)
        ]
        return [prediction for prediction, _ in self.stream(uris)]

    def stream(self, uris: Sequence[str]) -> Iterator[tuple[Prediction, Retina | None]]:
        """As `predict`, a batch at a time, with the pixels that the model saw."""
        size = self.runtime.batch_size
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
        size, predictions = self.runtime.batch_size, []
        for start in range(0, len(pixels), size):
            features = self.runtime(pixels[start : start + size])
            judged = self._judge(self._outputs(features), measures[start : start + size])
            predictions += self._explain(features, judged)
        return predictions

    def outputs(self, images: Iterable[np.ndarray]) -> Outputs:
        remaining = iter(images)
        batches = iter(lambda: list(islice(remaining, self.runtime.batch_size)), [])
        return Outputs.join(self._outputs(self.runtime(np.stack(batch))) for batch in batches)

    def heat_map(self, pixels: np.ndarray, label: str) -> np.ndarray:
        """Grad-CAM for any label of one cropped retina, found or not."""
        return self._heat_maps(self.runtime(pixels[None]), [(0, label)])[0]

    def _load(self, uri: str) -> tuple[Retina, Measures] | NotScored:
        try:
            retina = load_retina(
                storage.read(uri), storage.name_of(uri), self.bundle.architecture.image_size
            )
        except NotScored as problem:
            return problem
        except OSError as error:
            return NotScored("deferred", storage.read_problem(error))
        return retina, measure(retina)

    def _outputs(self, features: Features) -> Outputs:
        fused = self.head.fuse(features)
        tensors = (
            self.head.vote(fused).mean(dim=1),
            sampled_logits(self.head, fused),
            embed(features),
        )
        return Outputs(*(tensor.cpu().numpy() for tensor in tensors))

    def _judge(self, outputs: Outputs, measures: Sequence[Measures]) -> list[Prediction]:
        point, limit = self.bundle.operating_point, self.bundle.novelty_limit
        every = triage.calibrated(point, outputs.logits)
        labels, probability = point.labels, every[:, : len(point.labels)]
        low_risk = triage.low_risk(point, every)
        grades, eyes = triage.dr_grades(point, every), triage.eyes_seen(point, every)
        variance = triage.probabilities(point, outputs.samples).var(axis=1)
        calls = triage.label_calls(point.thresholds, probability)
        risks, doubts = triage.risk(probability), triage.uncertainty(point, probability, variance)
        strangeness = np.zeros(len(measures))
        if limit is not None:
            strangeness = (
                novelty(self.gate_line, torch.from_numpy(outputs.embeddings)).numpy() / limit
            )
        predictions = []
        for i, image in enumerate(measures):
            if not np.isfinite(outputs.logits[i]).all():
                predictions.append(Prediction(status="failed", reason="not_finite"))
                continue
            found = [label for label, call in zip(labels, calls[i], strict=True) if call]
            quality, fault = gate(image, float(strangeness[i]), "cataract" in found)
            verdict = (
                ("ungradable", fault)
                if fault
                else triage.decide(point, calls[i], low_risk[i], quality < CLEAR)
            )
            predictions.append(
                Prediction(
                    decision=verdict[0],
                    reason=verdict[1],
                    labels=[] if fault else found,
                    probabilities=_by_name(labels, probability[i]),
                    uncertainties=_by_name(labels, variance[i]),
                    uncertainty=float(doubts[i]),
                    risk=float(risks[i]),
                    quality=quality,
                    dr_grade=None if fault else grades[i],
                    prob_referable_dr=_by_name(point.names, every[i]).get(REFERABLE),
                    eye_seen=None if fault else eyes[i],
                )
            )
        return predictions

    def _explain(self, features: Features, predictions: list[Prediction]) -> list[Prediction]:
        pairs = [
            (i, label) for i, p in enumerate(predictions) for label in p.labels if label != "normal"
        ]
        if pairs:
            for (i, label), heat in zip(pairs, self._heat_maps(features, pairs), strict=True):
                predictions[i].gradcam[label] = heat
        return predictions

    def _heat_maps(self, features: Features, pairs: list[tuple[int, str]]) -> np.ndarray:
        names = self.bundle.operating_point.names
        index = torch.tensor(
            [(i, names.index(label)) for i, label in pairs], device=self.runtime.device
        )
        return grad_cam(self.head, features, index[:, 0], index[:, 1]).cpu().numpy()


def _by_name(names: Sequence[str], values: np.ndarray) -> dict[str, float]:
    return {name: float(v) for name, v in zip(names, values, strict=True) if not np.isnan(v)}
