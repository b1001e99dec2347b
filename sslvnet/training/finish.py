"""Turn a trained network into a bundle: gate, calibration, thresholds and safe precisions."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from sslvnet.evaluation.calibration import cases_per_label, fit_outputs, fit_uncertainty
from sslvnet.evaluation.clearing import covers_every_disease, fit_clearing, looks_clear
from sslvnet.evaluation.fidelity import measure_modes
from sslvnet.imaging.augment import augment, crisper
from sslvnet.imaging.decoys import decoy
from sslvnet.inference.novelty import fit_novelty, novelty
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.int8 import int8_ranges
from sslvnet.inference.runtimes.precision import REFERENCE
from sslvnet.inference.triage import calibrated
from sslvnet.model.bundle import Bundle
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import Tensors, pack, section, unpack
from sslvnet.system.hardware import default_device
from sslvnet.training.examples import Examples
from sslvnet.training.plan import FinetunePlan

_NOVELTY_IMAGES, _RANGE_IMAGES = 800, 64
_NOVELTY_LIMIT = 0.35


def finish(network: SSLVNet, examples: Examples, plan: FinetunePlan) -> tuple[Bundle, bytes]:
    """Everything is fitted on the weights as stored, rounding included.

    The plan's operating point stands wherever the validation images are too few to replace it.
    """
    point, compact, start = plan.point, plan.recipe.compact_weights, plan.start
    train, validation = examples.rows("train"), examples.rows("validation")
    some = _balanced(
        train,
        examples.targets[train, : len(point.labels)],
        min(_NOVELTY_IMAGES, len(validation) + 16),
    )

    def images(rows: np.ndarray = validation) -> Iterator[np.ndarray]:
        return (examples.pixels[row] for row in rows)

    bundle = Bundle(architecture=network.architecture, operating_point=point, weights_sha256="")
    tensors = network.eval().state_dict()
    reference = Predictor(bundle, pack(tensors, compact=compact), mode=REFERENCE)
    outputs, targets = reference.outputs(images()), examples.targets[validation]
    if plan.recipe.linear_probe and start.bundle and (limit := start.bundle.novelty_limit):
        # The features are the starting model's, so its gate still holds.
        line = section(unpack(start.weights), "novelty")
    else:
        # The ViT, where there is one, tells pictures from retinas better alone than with the CNN.
        channels = list(network.branches.values())[-1].channels
        line = _fit_gate(reference, images(some), 2 * len(some) // 3 + 4, channels)
        strangeness = novelty(line, torch.from_numpy(outputs.embeddings))
        limit = max(_NOVELTY_LIMIT, strangeness.quantile(0.975).item())

    batches = (
        torch.tensor(image[None], device=default_device()) for image in images(some[:_RANGE_IMAGES])
    )
    tensors |= int8_ranges(network, batches) | {f"novelty.{name}": v for name, v in line.items()}
    weights = pack(tensors, compact=compact)
    refit = (cases_per_label(targets) > 0) & [output.learned for output in point.outputs]
    point = fit_outputs(point, outputs.logits, targets, refit)
    complete = covers_every_disease(targets[:, : len(point.labels)])
    ceiling = 1.0 if complete else point.clear_below or 1.0
    probability = calibrated(point, outputs.logits)
    point = fit_clearing(point, probability, targets, looks_clear(images()), ceiling=ceiling)
    bundle = replace(
        bundle,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        operating_point=fit_uncertainty(point, outputs.logits, outputs.samples, targets),
        novelty_limit=limit,
    )
    return replace(
        bundle, fidelity=measure_modes(bundle, weights, images, outputs.logits, targets)
    ), weights


def _balanced(rows: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """A sample rich in rare labels, since grave disease looks least like an ordinary retina."""
    present = targets == 1
    weights = (present / np.maximum(present.sum(axis=0), 1)).max(axis=1) + 0.1 / len(rows)
    rng = np.random.default_rng(0)
    return rng.permutation(rng.choice(rows, min(count, len(rows)), False, weights / weights.sum()))


def _fit_gate(
    predictor: Predictor, retinas: Iterator[np.ndarray], decoys: int, channels: int
) -> Tensors:
    """Three retinas in four are altered, to stand in for other cameras."""
    rng, size = np.random.default_rng(0), predictor.bundle.architecture.image_size
    real = (
        augment(crisper(pixels, rng) if n % 4 > 1 else pixels, rng, strength=1.5)
        if n % 4
        else pixels
        for n, pixels in enumerate(retinas)
    )
    fake = (decoy(rng, size) for _ in range(decoys))
    return fit_novelty(
        *(
            torch.from_numpy(predictor.outputs(kind).embeddings[:, -channels:])
            for kind in (real, fake)
        )
    )
