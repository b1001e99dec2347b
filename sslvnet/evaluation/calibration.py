"""Fit an operating point to held-out labels."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from sslvnet.evaluation.metrics import errors_by_certainty
from sslvnet.inference import triage
from sslvnet.model.outputs import OperatingPoint

_EYE_THRESHOLDS, _EYE_ERRORS = (0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99), 0.0025


def fit_uncertainty(
    point: OperatingPoint, logits: np.ndarray, samples: np.ndarray, targets: np.ndarray
) -> OperatingPoint:
    """Choose the measure of uncertainty that best finds wrong label calls."""
    probability, labels = triage.probabilities(point, logits), targets[:, : len(point.labels)]
    calls = triage.label_calls(point.thresholds, probability)
    variance = triage.probabilities(point, samples).var(axis=1)

    def errors_kept(name: str) -> float:
        doubt = triage.uncertainty(replace(point, uncertainty_measure=name), probability, variance)
        return float(errors_by_certainty(labels, calls, doubt)[len(calls) // 2 :].mean())

    return replace(point, uncertainty_measure=min(triage.MEASURES, key=errors_kept))


def fit_outputs(
    start: OperatingPoint, logits: np.ndarray, targets: np.ndarray, refit: np.ndarray
) -> OperatingPoint:
    """New calibration and thresholds for the outputs marked in `refit`."""
    outputs = list(start.outputs)
    for column in np.flatnonzero(refit):
        old, known = outputs[column], ~np.isnan(targets[:, column])
        raw, truth = logits[known, column], targets[known, column]
        scale, shift = platt(raw, truth)
        rule = eye_threshold if old.kind == "eye" else f1_threshold
        # The output's own limit must go on holding back the same eyes.
        at_limit = (triage.logit(np.array(old.clear_below)) - old.shift) / old.scale
        outputs[column] = replace(
            old,
            scale=scale,
            shift=shift,
            threshold=rule(triage.sigmoid(raw * scale + shift), truth),
            clear_below=float(triage.sigmoid(at_limit * scale + shift))
            if old.clear_below < 1
            else 1.0,
        )
    return replace(start, outputs=tuple(outputs))


def platt(logits: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """A rising scale and a shift. Platt's softened targets keep few cases from giving certainty."""
    positives, negatives = truth.sum(), (1 - truth).sum()
    soft = np.where(truth == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    inputs = np.stack([logits.astype(float), np.ones(len(logits))])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        z = line @ inputs
        return (np.logaddexp(0, z) - soft * z).sum(), inputs @ (triage.sigmoid(z) - soft)

    scale, shift = minimize(loss, (1.0, 0.0), jac=True, bounds=((0.05, 20), (None, None))).x
    return float(scale), float(shift)


def f1_threshold(probability: np.ndarray, truth: np.ndarray) -> float:
    """Half the best F1, which is where calibrated probabilities maximise F1 (Lipton et al., 2014).

    It is far steadier than the best cut itself when a label has few cases.
    """
    hits = np.cumsum(truth[np.argsort(-probability)])
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])
    return float(np.clip(f1.max() / 2, 0.05, 0.5))


def eye_threshold(probability: np.ndarray, truth: np.ndarray) -> float:
    """The least confidence from which at most one side in 400 is named wrongly."""
    confidence, wrong = np.maximum(probability, 1 - probability), (probability > 0.5) != truth
    safe = (
        t
        for t in _EYE_THRESHOLDS
        if wrong[confidence >= t].sum() <= _EYE_ERRORS * (confidence >= t).sum()
    )
    return next(safe, _EYE_THRESHOLDS[-1])


def cases_per_label(targets: np.ndarray) -> np.ndarray:
    """The smaller of each label's positive and negative counts."""
    return np.minimum((targets == 1).sum(axis=0), (targets == 0).sum(axis=0))
