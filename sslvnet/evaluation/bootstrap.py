"""Confidence intervals from resampling patients, since a patient's two eyes are not independent."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sslvnet.evaluation.metrics import auc, call_metrics, macro
from sslvnet.model.outputs import LABELS

REPEATS = 1000
_CELLS = 4_000_000


def with_intervals(
    targets: np.ndarray,
    scores: np.ndarray,
    calls: np.ndarray,
    groups: np.ndarray,
    labels: Sequence[str] = LABELS,
) -> dict[str, Any]:
    """Each metric as {value, low, high}, at 95%. Per-label ones are keyed by label."""

    def figures(weights: np.ndarray) -> dict[str, np.ndarray]:
        areas = auc(targets, scores, weights)
        return call_metrics(targets, calls, weights) | {"auc": areas, "macro_auc": macro(areas)}

    return intervals(figures, groups, labels)


def intervals(
    figures: Callable[[np.ndarray], dict[str, np.ndarray]],
    groups: np.ndarray,
    labels: Sequence[str],
) -> dict[str, Any]:
    """`figures` takes (R, N) image weights, and gives arrays of shape (R,) or (R, labels)."""
    patient = np.unique(groups, return_inverse=True)[1]
    patients, rng = patient.max() + 1, np.random.default_rng(0)
    resampled = []
    for repeats in np.array_split(
        range(REPEATS), min(-(-REPEATS * len(groups) // _CELLS), REPEATS)
    ):
        draws = [
            np.bincount(rng.integers(patients, size=patients), minlength=patients) for _ in repeats
        ]
        resampled.append(figures(np.array(draws, float).take(patient, axis=1)))

    table: dict[str, Any] = {}
    for name, (value,) in figures(np.ones((1, len(groups)))).items():
        with warnings.catch_warnings(action="ignore"):
            low, high = np.nanpercentile(
                np.concatenate([r[name] for r in resampled]), (2.5, 97.5), axis=0
            )
        cells = [_interval(*cell) for cell in np.column_stack([value, low, high])]
        table[name] = dict(zip(labels, cells, strict=True)) if value.ndim else cells[0]
    return table


def _interval(value: float, low: float, high: float) -> dict[str, float] | None:
    return (
        None if np.isnan(value) else {"value": float(value), "low": float(low), "high": float(high)}
    )
