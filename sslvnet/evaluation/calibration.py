"""Fit an operating point to held-out labels."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.stats import binom

from sslvnet.evaluation.metrics import errors_by_certainty
from sslvnet.inference import triage
from sslvnet.model.outputs import NORMAL, OperatingPoint

SENSITIVITY = 0.9
CONFIDENCE = 0.95


def is_diseased(targets: np.ndarray) -> np.ndarray:
    return (targets[:, 1:] == 1).any(axis=1) | (targets[:, NORMAL] == 0)


def is_healthy(targets: np.ndarray) -> np.ndarray:
    return (targets[:, NORMAL] == 1) | (targets[:, 1:] == 0).all(axis=1) & (targets[:, NORMAL] != 0)


def fit_operating_point(
    start: OperatingPoint,
    logits: np.ndarray,
    samples: np.ndarray,
    targets: np.ndarray,
    refit: np.ndarray,
    sensitivity: float = SENSITIVITY,
) -> OperatingPoint:
    """Refit the labels marked in `refit`, then the risk limit and the uncertainty measure."""
    point = fit_labels(start, logits, targets, refit)
    probability = triage.probabilities(point, logits)
    calls = triage.label_calls(point.thresholds, probability)
    variance = triage.probabilities(point, samples).var(axis=1)

    def errors_kept(name: str) -> float:
        doubt = triage.uncertainty(replace(point, uncertainty_measure=name), probability, variance)
        return float(errors_by_certainty(targets, calls, doubt)[len(calls) // 2 :].mean())

    return replace(
        point,
        clear_below=clearing_limit(triage.risk(probability)[is_diseased(targets)], sensitivity),
        uncertainty_measure=min(triage.MEASURES, key=errors_kept),
    )


def fit_labels(
    start: OperatingPoint, logits: np.ndarray, targets: np.ndarray, refit: np.ndarray
) -> OperatingPoint:
    """New calibration and thresholds for the labels marked in `refit`."""
    point = start
    for column in np.flatnonzero(refit):
        known = ~np.isnan(targets[:, column])
        raw, truth = logits[known, column], targets[known, column]
        scale, shift = platt(raw, truth)
        threshold = f1_threshold(triage.sigmoid(raw * scale + shift), truth)
        point = point.with_output(
            point.names[column], scale=scale, shift=shift, threshold=threshold
        )
    return point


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


def clearing_limit(diseased_risks: np.ndarray, sensitivity: float) -> float:
    """The highest risk limit that, with `CONFIDENCE`, clears at most 1 - sensitivity of new cases.

    It is zero, which clears nobody, when the cases are too few to promise that.
    """
    cases = len(diseased_risks)
    chance_too_high = binom.cdf(np.arange(cases), cases, 1 - sensitivity)
    allowed = np.flatnonzero(chance_too_high <= 1 - CONFIDENCE)
    return float(np.sort(diseased_risks)[allowed[-1]]) if len(allowed) else 0.0


def cases_needed(sensitivity: float) -> int:
    return int(np.ceil(np.log(1 - CONFIDENCE) / np.log(sensitivity)))


def uncalibrated(learned: np.ndarray) -> OperatingPoint:
    point = OperatingPoint.uncalibrated()
    for name, known in zip(point.names, learned.tolist(), strict=True):
        point = point.with_output(name, learned=known)
    return point


def cases_per_label(targets: np.ndarray) -> np.ndarray:
    """The smaller of each label's positive and negative counts."""
    return np.minimum((targets == 1).sum(axis=0), (targets == 0).sum(axis=0))
