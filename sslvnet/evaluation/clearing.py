"""Set the limits under which an eye may be cleared, with margins for small samples."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.stats import beta, binom

from sslvnet.evaluation.jobs import GRAVE, SENSITIVITY
from sslvnet.imaging.quality import judge, measure
from sslvnet.imaging.retina import Retina
from sslvnet.imaging.rules import CLEAR
from sslvnet.inference import triage
from sslvnet.model.outputs import NORMAL, OperatingPoint

CONFIDENCE = 0.95
"""How sure it must be that the chosen share of diseased eyes reaches a person."""
GRAVE_CONFIDENCE = 0.75
"""The same for findings that threaten sight. Their cases are too few for 95%, which takes 149
and 59 even if none is cleared."""


def is_diseased(targets: np.ndarray) -> np.ndarray:
    """From (N, labels) targets."""
    return (targets[:, 1:] == 1).any(axis=1) | (targets[:, NORMAL] == 0)


def is_healthy(targets: np.ndarray) -> np.ndarray:
    return (targets[:, NORMAL] == 1) | (targets[:, 1:] == 0).all(axis=1) & (targets[:, NORMAL] != 0)


def covers_every_disease(targets: np.ndarray) -> bool:
    """Labels for some diseases say nothing of how many eyes with the others would be cleared."""
    return bool((is_diseased(targets) | is_healthy(targets)).mean() > 0.9)


def looks_clear(images: Iterable[np.ndarray]) -> np.ndarray:
    """Which cropped retinas are good enough to be cleared, going by their pixels alone."""
    return np.array([judge(measure(Retina(i, *i.shape[:2])))[0] >= CLEAR for i in images], bool)


def cleared(point: OperatingPoint, probability: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Which rows of `triage.calibrated` are `no_finding`. `clear` marks those of good quality."""
    calls = triage.label_calls(point.thresholds, probability[:, : len(point.labels)])
    rows = zip(calls, triage.low_risk(point, probability), ~clear, strict=True)
    return np.array([triage.decide(point, *row)[0] == "no_finding" for row in rows], bool)


def fit_clearing(
    point: OperatingPoint,
    probability: np.ndarray,
    targets: np.ndarray,
    clear: np.ndarray,
    *,
    ceiling: float = 1.0,
    sensitivity: float = SENSITIVITY,
    grave: Mapping[str, float] = GRAVE,
) -> OperatingPoint:
    """Set the limit on risk, then each grave finding's own. Arrays run over all the outputs.

    `point` holds the limits so far. Where the cases cannot replace one, they can only tighten it.
    The limit on risk never passes `ceiling`.
    """
    labels = targets[:, : len(point.labels)]
    risks = triage.risk(probability[:, : len(point.labels)])[is_diseased(labels)]
    if len(risks) < cases_needed(sensitivity):
        limit = float(risks.min(initial=point.clear_below))
    else:
        limit = min(clearing_limit(risks, sensitivity), ceiling)
    point = unguarded = replace(point, clear_below=limit)
    for name in grave:
        unguarded = unguarded.with_output(name, clear_below=1.0)
    at_risk = cleared(unguarded, probability, clear)
    for column, output in enumerate(point.outputs):
        if output.name in grave and output.learned:
            # A case that something else holds back needs no limit.
            scores = np.where(at_risk, probability[:, column], 1.0)[targets[:, column] == 1]
            limit = grave_limit(scores, grave[output.name], output.clear_below)
            point = point.with_output(output.name, clear_below=limit)
    return point


def clearing_limit(diseased_risks: np.ndarray, sensitivity: float) -> float:
    """The highest risk limit that, with `CONFIDENCE`, clears at most 1 - sensitivity of new cases.

    It is zero, which clears nobody, when the cases are too few to promise that.
    """
    cases = len(diseased_risks)
    chance_too_high = binom.cdf(np.arange(cases), cases, 1 - sensitivity)
    allowed = np.flatnonzero(chance_too_high <= 1 - CONFIDENCE)
    return float(np.sort(diseased_risks)[allowed[-1]]) if len(allowed) else 0.0


def grave_limit(scores: np.ndarray, sensitivity: float, so_far: float) -> float:
    """As `clearing_limit`, with `GRAVE_CONFIDENCE`, and between ranks since the cases are few."""
    cases = len(scores)

    def surplus(rank: float) -> float:
        return float(beta.cdf(1 - sensitivity, rank, cases + 1 - rank)) - GRAVE_CONFIDENCE

    if cases < cases_needed(sensitivity, GRAVE_CONFIDENCE):
        return float(scores.min(initial=so_far))
    rank, ordered = brentq(surplus, 1, cases), np.sort(scores)
    below, above = ordered[int(rank) - 1], ordered[int(rank)]
    # A case that was held back has a score of 1, which says nothing of where the next would lie.
    return float(below if above == 1 else below + rank % 1 * (above - below))


def cases_needed(sensitivity: float, confidence: float = CONFIDENCE) -> int:
    return int(np.ceil(np.log(1 - confidence) / np.log(sensitivity)))
