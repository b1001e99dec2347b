"""Every figure of a scored dataset. A figure that the data or the model cannot give is NaN."""

from typing import Any

import numpy as np
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from sslvnet.evaluation import metrics
from sslvnet.evaluation.bootstrap import with_intervals
from sslvnet.evaluation.clearing import is_diseased, is_healthy
from sslvnet.evaluation.scored import Scored
from sslvnet.model.outputs import GRADES, LABELS, REFERABLE, RETINOPATHY, RIGHT_EYE


def measure(scored: Scored) -> dict[str, Any]:
    targets, probability, labels = scored.targets, scored.probability, scored.labels
    errors, groups = metrics.calibration_error(targets, probability), scored.dataset.groups()
    return {
        "at_0.5": with_intervals(targets, probability, probability >= 0.5, groups, labels),
        "fitted": with_intervals(targets, probability, scored.calls, groups, labels),
        "cases": dict(zip(labels, (targets == 1).sum(axis=0).tolist(), strict=True)),
        "calibration_error": dict(zip(labels, errors.tolist(), strict=True))
        | {"mean": float(metrics.macro(errors))},
        "errors_in_least_certain_fifth": metrics.errors_set_aside(
            targets, scored.calls, scored.uncertainty
        ),
        "triage": triage_figures(scored),
        "grade": grade_figures(scored),
        "eye": eye_figures(scored),
        "challenge": metrics.challenge_score(targets, probability, scored.dataset.patients),
        "single_label_confusion": metrics.single_label_confusion(targets, probability).tolist(),
    }


def triage_figures(scored: Scored) -> dict[str, float]:
    return {name: _share(marks[among]) for name, (marks, among) in triage_cases(scored).items()}


def triage_cases(scored: Scored) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each share, the images that count towards it and the images that it is taken among.

    A visit is a patient with two images or more, and the first stands for it. It is cleared when
    all of them are.
    """
    cleared = scored.decisions == "no_finding"
    diseased, healthy = is_diseased(scored.targets), is_healthy(scored.targets)
    referable, glaucoma = (scored.dataset.answers((REFERABLE, "glaucoma")) == 1).T
    _, first, patient, images = np.unique(
        scored.dataset.patients, return_index=True, return_inverse=True, return_counts=True
    )
    visit = np.isin(np.arange(len(cleared)), first[images > 1])

    def in_every_image(marks: np.ndarray) -> np.ndarray:
        return (np.bincount(patient, ~marks) == 0)[patient]

    visit_cleared = in_every_image(cleared)
    return {
        "diseased_cleared": (cleared, diseased),
        "normal_cleared": (cleared, healthy),
        "referable_cleared": (cleared, referable),
        "glaucoma_cleared": (cleared, glaucoma),
        "diseased_visits_cleared": (visit_cleared, visit & ~in_every_image(~diseased)),
        "normal_visits_cleared": (visit_cleared, visit & in_every_image(healthy)),
        **{
            d: (scored.decisions == d, np.ones_like(cleared))
            for d in ("refer", "review", "ungradable", "no_finding")
        },
    }


def grade_figures(scored: Scored) -> dict[str, float]:
    """Kappa is quadratic, over the `images` that have both a true grade and a given one."""
    ladder = scored.dataset.answers((LABELS[RETINOPATHY], *GRADES))
    truth, referable = ladder.sum(axis=1), ladder[:, 1]
    graded, ranked = ~np.isnan(truth + scored.grades), ~np.isnan(referable + scored.referable)
    kappa = area = np.nan
    if len(set(truth[graded])) > 1:
        pair = (grades[graded].astype(int) for grades in (truth, scored.grades))
        kappa = cohen_kappa_score(*pair, labels=range(5), weights="quadratic")
    if len(set(referable[ranked])) > 1:
        area = roc_auc_score(referable[ranked], scored.referable[ranked])
    return {
        "images": int(graded.sum()),
        "referable_cases": int((referable == 1).sum()),
        "referable_auc": float(area),
        "kappa": float(kappa),
    }


def eye_figures(scored: Scored) -> dict[str, float]:
    """Of the images whose side is known: the share given a side, and of those the share right."""
    truth = scored.dataset.answers((RIGHT_EYE,))[:, 0]
    known, given = ~np.isnan(truth), ~np.isnan(scored.right_eye)
    return {
        "images": int(known.sum()),
        "given": _share(given[known]) if given.any() else np.nan,
        "right": _share((scored.right_eye == truth)[known & given]),
    }


def _share(marks: np.ndarray) -> float:
    return float(marks.mean()) if len(marks) else np.nan
