"""Two models on the same images. Each resample of patients scores both, so their luck cancels."""

from dataclasses import replace
from typing import Any

import numpy as np

from sslvnet.evaluation import metrics
from sslvnet.evaluation.bootstrap import intervals
from sslvnet.evaluation.measures import triage_cases
from sslvnet.evaluation.scored import Scored
from sslvnet.model.outputs import GRADES, LABELS, RETINOPATHY

SIDES = ("a", "b", "difference")
_OF_CALLS = ("macro_f1", "sensitivity", "specificity", "dice")


def paired_figures(a: Scored, b: Scored) -> dict[str, Any]:
    """For each figure, the interval of `a`, of `b`, and of their `difference`, b minus a.

    Labels count where the dataset has them and both models learned them.
    """
    labels = [label for label in measured_labels(a) if label in measured_labels(b)]
    of_a, of_b = _Figures(a, labels), _Figures(b, labels)

    def figures(weights: np.ndarray) -> dict[str, np.ndarray]:
        first, second = of_a(weights), of_b(weights)
        return {
            f"{name} {side}": values
            for name, before in first.items()
            for side, values in zip(
                SIDES, (before, second[name], second[name] - before), strict=True
            )
        }

    table: dict[str, Any] = {"labels": labels, "overall": {}, "by_label": {}}
    for key, cells in intervals(figures, a.dataset.groups(), labels).items():
        name, side = key.split()
        if name in ("auc", *_OF_CALLS[1:]):
            for label, cell in cells.items():
                table["by_label"].setdefault(label, {}).setdefault(name, {})[side] = cell
        else:
            table["overall"].setdefault(name, {})[side] = cells
    return table


class _Figures:
    """One model's figures under (R, N) image weights."""

    def __init__(self, scored: Scored, labels: list[str]) -> None:
        self.scored, dataset = scored, scored.dataset
        self.targets, self.probability, self.calls = (
            _columns(values, scored, labels)
            for values in (scored.targets, scored.probability, scored.calls)
        )
        # A disease that a model never learned still counts against it when it clears the eye.
        self.cases = triage_cases(replace(scored, targets=dataset.targets))
        self.ladder = dataset.answers((LABELS[RETINOPATHY], *GRADES))

    def __call__(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        figures = {
            name: metrics.ratio(weights @ (marks & among), weights @ among)
            for name, (marks, among) in self.cases.items()
        }
        if self.targets.size:
            areas = metrics.auc(self.targets, self.probability, weights)
            of_calls = metrics.call_metrics(self.targets, self.calls, weights)
            figures |= {"macro_auc": metrics.macro(areas), "auc": areas}
            figures |= {name: of_calls[name] for name in _OF_CALLS}
        chance = self.scored.referable[:, None]
        referable = np.where(np.isnan(chance), np.nan, self.ladder[:, 1:2])
        return figures | {
            "referable_auc": metrics.auc(referable, chance, weights)[:, 0],
            "grade_kappa": quadratic_kappa(self.ladder.sum(axis=1), self.scored.grades, weights),
        }


def quadratic_kappa(truth: np.ndarray, given: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(R,), over the images that have both grades."""
    both = ~np.isnan(truth + given)
    truth, given, weights = truth[both], given[both], weights[:, both]

    def mean(values: np.ndarray) -> np.ndarray:
        return metrics.ratio(weights @ values, weights.sum(axis=1))

    by_chance = mean(truth**2 + given**2) - 2 * mean(truth) * mean(given)
    return 1 - metrics.ratio(mean((truth - given) ** 2), by_chance)


def measured_labels(scored: Scored) -> list[str]:
    """Those that the dataset has and the model learned."""
    columns = zip(scored.labels, scored.targets.T, strict=True)
    return [label for label, targets in columns if not np.isnan(targets).all()]


def _columns(values: np.ndarray, scored: Scored, labels: list[str]) -> np.ndarray:
    return values[:, [scored.labels.index(label) for label in labels]]
