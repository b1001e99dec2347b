"""From logits to probabilities, labels, risk and a decision."""

from collections.abc import Callable

import numpy as np

from sslvnet.model.outputs import GRADES, NORMAL, RETINOPATHY, RIGHT_EYE, OperatingPoint


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def logit(probabilities: np.ndarray) -> np.ndarray:
    bounded = np.clip(probabilities, 1e-7, 1 - 1e-7)
    return np.log(bounded / (1 - bounded))


def calibrated(point: OperatingPoint, logits: np.ndarray) -> np.ndarray:
    """(..., outputs) probabilities, with NaN for an output that the model never learned."""
    scales, shifts, learned = zip(
        *((o.scale, o.shift, o.learned) for o in point.outputs), strict=True
    )
    probability = np.where(learned, sigmoid(logits * scales + shifts), np.nan)
    # A worse grade is never likelier than a milder one.
    ladder = _ladder(point)
    probability[..., ladder] = np.minimum.accumulate(probability[..., ladder], axis=-1)
    return probability


def probabilities(point: OperatingPoint, logits: np.ndarray) -> np.ndarray:
    """As `calibrated`, for the labels alone."""
    return calibrated(point, logits)[..., : len(point.labels)]


def _ladder(point: OperatingPoint) -> list[int]:
    """The outputs for retinopathy of at least grade 1, 2, 3 and 4."""
    return [RETINOPATHY, *(i for i, o in enumerate(point.outputs) if o.kind == "grade")]


def dr_grades(point: OperatingPoint, probability: np.ndarray) -> list[int | None]:
    """The highest grade whose threshold is reached, with those of all milder ones."""
    if GRADES[0] not in point.names:
        return [None] * len(probability)
    ladder = _ladder(point)
    reached = probability[:, ladder] >= [point.outputs[i].threshold for i in ladder]
    return list(reached.cumprod(axis=1).sum(axis=1).tolist())


def eyes_seen(point: OperatingPoint, probability: np.ndarray) -> list[str | None]:
    if RIGHT_EYE not in point.names:
        return [None] * len(probability)
    column = point.names.index(RIGHT_EYE)
    sure = point.outputs[column].threshold
    return [
        "right" if right >= sure else "left" if 1 - right >= sure else None
        for right in probability[:, column]
    ]


def label_calls(thresholds: np.ndarray | list[float], probability: np.ndarray) -> np.ndarray:
    """(N, labels) booleans. `normal` holds only where no disease does."""
    calls = probability >= thresholds
    calls[:, NORMAL] &= ~calls[:, 1:].any(axis=1)
    return calls


def risk(probability: np.ndarray) -> np.ndarray:
    """The chance of any disease: the mean of what `normal` and the diseases each imply."""
    by_diseases = 1 - np.nanprod(1 - probability[:, 1:], axis=1)
    return np.nanmean([by_diseases, 1 - probability[:, NORMAL]], axis=0)


def low_risk(point: OperatingPoint, probability: np.ndarray) -> np.ndarray:
    """Which rows of `calibrated` are under the limit on risk, and under each output's own."""
    limits = np.array([output.clear_below for output in point.outputs])
    over = (probability >= limits) & (limits < 1)
    return (risk(probability[:, : len(point.labels)]) < point.clear_below) & ~over.any(axis=1)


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
    point: OperatingPoint, calls: np.ndarray, is_low_risk: bool, poor_quality: bool
) -> tuple[str, str | None]:
    """The decision and its reason, for one gradable image."""
    if calls[1:].any():
        return "refer", None
    if not all(point.learned[1:]):
        return "review", "partial_model"
    if not is_low_risk:
        return "review", "unsure"
    if point.learned[NORMAL] and not calls[NORMAL]:
        return "review", "contradiction"
    return ("review", "low_quality") if poor_quality else ("no_finding", None)
