"""Fit a bundle's operating point to a clinic's own labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sslvnet.datasets.dataset import Dataset
from sslvnet.errors import UserError
from sslvnet.evaluation import calibration
from sslvnet.evaluation.fidelity import measure_modes
from sslvnet.evaluation.jobs import CalibrateJob
from sslvnet.evaluation.scored import Scored
from sslvnet.evaluation.unseen import load_unseen
from sslvnet.imaging.retina import load_retina
from sslvnet.inference import triage
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import REFERENCE
from sslvnet.io import storage
from sslvnet.model.bundle import read_bundle, refuse_overwrite
from sslvnet.model.outputs import LABELS, OperatingPoint
from sslvnet.system.threads import core_count, map_ahead

FEWEST_CASES = 20


def calibrate(job: CalibrateJob) -> dict[str, Any]:
    refuse_overwrite(job.out)
    bundle = read_bundle(job.model)
    old, weights = bundle.operating_point, bundle.read_weights()
    dataset, left_out = load_unseen(job.dataset, bundle)
    _labels_to_fit(dataset, old, job.sensitivity)
    # Ungradable images reach a person whatever the thresholds are.
    scored = Scored.of(dataset, Predictor(bundle, weights))
    dataset = scored.dataset.take(scored.decisions != "ungradable")
    targets, refit = dataset.targets, _labels_to_fit(dataset, old, job.sensitivity)

    def images() -> Iterator[np.ndarray]:
        size = bundle.architecture.image_size
        return map_ahead(
            lambda uri: load_retina(storage.read(uri), uri, size).pixels, dataset.uris, core_count()
        )

    outputs = Predictor(bundle, weights, mode=REFERENCE).outputs(images())
    point = calibration.fit_operating_point(
        old, outputs.logits, outputs.samples, targets, refit, job.sensitivity
    )
    # Labels for some diseases say nothing about how many eyes with the others would be cleared.
    complete = (calibration.is_diseased(targets) | calibration.is_healthy(targets)).mean() > 0.9
    ceiling = 1.0 if complete else old.clear_below
    point = replace(point, clear_below=min(point.clear_below, ceiling))
    note = {"images": len(dataset), "sensitivity": job.sensitivity, "from": bundle.model_id}
    new = replace(
        bundle,
        operating_point=point,
        training=bundle.training | {"calibration": note},
        seen=sorted({*bundle.seen, *dataset.keys()}),
    )
    measured = measure_modes(new, weights, images, outputs.logits, targets)
    new = replace(new, fidelity=bundle.fidelity | measured).save(job.out, weights)
    probability = triage.probabilities(point, outputs.logits)
    return {
        "model": new.location,
        "model_id": new.model_id,
        "images": len(dataset),
        "seen_images_left_out": left_out,
        "ungradable_or_unreadable": len(scored.unreadable) + len(scored.targets) - len(dataset),
        "labels_refitted": [label for label, fitted in zip(LABELS, refit, strict=True) if fitted],
        "labels_cover_every_disease": bool(complete),
        "sensitivity_against_workload": _trade_off(
            point, probability, targets, job.sensitivity, ceiling
        ),
    }


def _labels_to_fit(dataset: Dataset, point: OperatingPoint, sensitivity: float) -> np.ndarray:
    """Which labels have enough patients to refit. Raises when there are too few to tell anything."""
    targets, patients = dataset.targets, dataset.patients
    diseased, needed = (
        len(set(patients[calibration.is_diseased(targets)])),
        calibration.cases_needed(sensitivity),
    )
    if diseased < needed:
        raise UserError(
            f"Too few cases: a sensitivity of {sensitivity:g} needs gradable images of at least "
            f"{needed} diseased patients, and there are {diseased}."
        )
    cases = np.array(
        [min(len(set(patients[column == value])) for value in (0, 1)) for column in targets.T]
    )
    refit = (cases >= FEWEST_CASES) & point.learned
    if not refit.any():
        raise UserError(
            f"Too few cases: no label has {FEWEST_CASES} patients with it and {FEWEST_CASES} without."
        )
    return np.asarray(refit)


def _trade_off(
    point: OperatingPoint,
    probability: np.ndarray,
    targets: np.ndarray,
    chosen: float,
    ceiling: float,
) -> list[dict[str, Any]]:
    risk, diseased = triage.risk(probability), calibration.is_diseased(targets)
    calls = triage.label_calls(point.thresholds, probability)
    rows = []
    for target in sorted({0.8, 0.85, 0.9, 0.95, 0.98, chosen}):
        trial = replace(
            point, clear_below=min(calibration.clearing_limit(risk[diseased], target), ceiling)
        )
        read = np.array(
            [
                triage.decide(trial, c, r, False)[0] != "no_finding"
                for c, r in zip(calls, risk < trial.clear_below, strict=True)
            ]
        )
        figures = {"sensitivity": float(read[diseased].mean()), "workload": float(read.mean())}
        rows.append({"target": target, **figures, "chosen": target == chosen})
    return rows
