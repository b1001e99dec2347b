"""From logits to probabilities, labels, risk and a decision."""

from collections.abc import Callable

import numpy as np

from sslvnet.model.bundle import OperatingPoint
from sslvnet.model.outputs import NORMAL


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def logit(probabilities: np.ndarray) -> np.ndarray:
    bounded = np.clip(probabilities, 1e-7, 1 - 1e-7)
    return np.log(bounded / (1 - bounded))


def probabilities(point: OperatingPoint, logits: np.ndarray) -> np.ndarray:
    """(..., 8), with NaN for a label that the model never learned."""
    return np.where(point.learned, sigmoid(logits * point.scales + point.shifts), np.nan)


def label_calls(thresholds: np.ndarray | list[float], probability: np.ndarray) -> np.ndarray:
    """(N, 8) booleans. `normal` holds only where no disease does."""
    calls = probability >= thresholds
    calls[:, NORMAL] &= ~calls[:, 1:].any(axis=1)
    return calls


def risk(probability: np.ndarray) -> np.ndarray:
    """The chance of any disease: the mean of what `normal` and the seven diseases each imply."""
    by_diseases = 1 - np.nanprod(1 - probability[:, 1:], axis=1)
    return np.nanmean([by_diseases, 1 - probability[:, NORMAL]], axis=0)


def _wrong_chance(probability: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.where(label_calls(thresholds, probability), 1 - probability, probability)


# Per-label doubt from (probability, MC variance, thresholds). Calibration picks the best one.
MEASURES: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "variance": lambda p, v, t: v,
    "distance": lambda p, v, t: np.exp(-np.abs(logit(p) - logit(t))),
    "distance_in_deviations": lambda p, v, t: np.exp(-np.abs(p - t) / (3 * np.sqrt(v) + 1e-6)),
    "expected_errors": lambda p, v, t: _wrong_chance(p, t),
}


def uncertainty(point: OperatingPoint, probability: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """One figure an image."""
    doubt = MEASURES[point.uncertainty_measure](probability, variance, np.array(point.thresholds))
    return np.nansum(doubt, axis=1)


def decide(
    point: OperatingPoint, calls: np.ndarray, risk: float, poor_quality: bool
) -> tuple[str, str | None]:
    """The decision and its reason, for one gradable image."""
    if calls[1:].any():
        return "refer", None
    if not all(point.learned[1:]):
        return "review", "partial_model"
    if not risk < point.clear_below:
        return "review", "unsure"
    if point.learned[NORMAL] and not calls[NORMAL]:
        return "review", "contradiction"
    return ("review", "low_quality") if poor_quality else ("no_finding", None)
