"""Fit a bundle's operating point to a clinic's own labels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sslvnet.datasets.dataset import Dataset
from sslvnet.errors import UserError
from sslvnet.evaluation import calibration, clearing
from sslvnet.evaluation.fidelity import measure_modes
from sslvnet.evaluation.jobs import CalibrateJob
from sslvnet.evaluation.scored import Scored
from sslvnet.evaluation.unseen import load_unseen
from sslvnet.imaging.reading import read_retina
from sslvnet.inference import triage
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import REFERENCE
from sslvnet.model.bundle import read_bundle, refuse_overwrite
from sslvnet.model.outputs import REFERABLE, OperatingPoint
from sslvnet.system.threads import core_count, map_ahead

FEWEST_CASES = 20


def calibrate(job: CalibrateJob) -> dict[str, Any]:
    refuse_overwrite(job.out)
    bundle = read_bundle(job.model)
    old, weights = bundle.operating_point, bundle.read_weights()
    dataset, left_out = load_unseen(job.dataset, bundle)
    _outputs_to_fit(dataset, old, job.sensitivity)
    # Ungradable images reach a person whatever the thresholds are.
    scored = Scored.of(dataset, Predictor(bundle, weights))
    dataset = scored.dataset.take(scored.decisions != "ungradable")
    targets, refit = dataset.answers(old.names), _outputs_to_fit(dataset, old, job.sensitivity)

    def images() -> Iterator[np.ndarray]:
        size = bundle.architecture.image_size
        return map_ahead(lambda uri: read_retina(uri, size).pixels, dataset.uris, core_count())

    outputs = Predictor(bundle, weights, mode=REFERENCE).outputs(images())
    point = calibration.fit_outputs(old, outputs.logits, targets, refit)
    point = calibration.fit_uncertainty(point, outputs.logits, outputs.samples, targets)
    probability, clear = triage.calibrated(point, outputs.logits), clearing.looks_clear(images())
    complete = clearing.covers_every_disease(dataset.targets)
    limited = partial(
        clearing.fit_clearing,
        point,
        probability,
        targets,
        clear,
        ceiling=1.0 if complete else old.clear_below,
        grave={REFERABLE: job.referable_sensitivity, "glaucoma": job.glaucoma_sensitivity},
    )
    trade_off, diseased = [], clearing.is_diseased(dataset.targets)
    for target in sorted({0.8, 0.85, 0.9, 0.95, 0.98, job.sensitivity}):
        read = ~clearing.cleared(limited(sensitivity=target), probability, clear)
        figures = {"sensitivity": float(read[diseased].mean()), "workload": float(read.mean())}
        trade_off.append({"target": target, **figures, "chosen": target == job.sensitivity})

    note = {"images": len(dataset), "sensitivity": job.sensitivity, "from": bundle.model_id}
    keys = dataset.keys()
    new = replace(
        bundle,
        operating_point=limited(sensitivity=job.sensitivity),
        training=bundle.training | {"calibration": note},
        seen=sorted({*bundle.seen, *keys}),
        held_out={
            "validation": sorted({*bundle.held_out.get("validation", ()), *keys}),
            "test": sorted({*bundle.held_out.get("test", ())} - keys),
        },
    )
    measured = measure_modes(new, weights, images, outputs.logits, targets)
    new = replace(new, fidelity=bundle.fidelity | measured).save(job.out, weights)
    return {
        "model": new.location,
        "model_id": new.model_id,
        "images": len(dataset),
        "seen_images_left_out": left_out,
        "ungradable_or_unreadable": len(scored.unreadable) + len(scored.targets) - len(dataset),
        "labels_refitted": [name for name, fitted in zip(old.names, refit, strict=True) if fitted],
        "labels_cover_every_disease": complete,
        "sensitivity_against_workload": trade_off,
    }


def _outputs_to_fit(dataset: Dataset, point: OperatingPoint, sensitivity: float) -> np.ndarray:
    """Which have enough patients to refit. Raises when there are too few to tell anything."""
    patients, needed = dataset.patients, clearing.cases_needed(sensitivity)
    if (diseased := len(set(patients[clearing.is_diseased(dataset.targets)]))) < needed:
        raise UserError(
            f"Too few cases: a sensitivity of {sensitivity:g} needs gradable images of at least "
            f"{needed} diseased patients, and there are {diseased}."
        )
    columns = dataset.answers(point.names).T
    cases = [min(len(set(patients[column == value])) for value in (0, 1)) for column in columns]
    # Some clinics store pictures turned over, so their `eye` column is not the side that is seen.
    refit = [
        count >= FEWEST_CASES and output.learned and output.kind != "eye"
        for count, output in zip(cases, point.outputs, strict=True)
    ]
    if not any(refit):
        raise UserError(
            f"Too few cases: no label has {FEWEST_CASES} patients with it and {FEWEST_CASES} without."
        )
    return np.array(refit)
