"""Classification metrics. Each takes (R, N) image weights, so that one call scores R resamples.

Targets are (N, L) with NaN for unknown. A figure that the data cannot give is NaN.
"""

import warnings

import numpy as np


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


def macro(per_label: np.ndarray) -> np.ndarray:
    """The mean over the labels that have a figure."""
    with warnings.catch_warnings(action="ignore"):
        return np.nanmean(per_label, axis=-1)


def confusion(targets: np.ndarray, calls: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """True positives, false positives, false negatives and true negatives, each (R, L)."""
    yes, no = targets == 1, targets == 0
    cells = (yes & calls, no & calls, yes & ~calls, no & ~calls)
    return [weights @ cell.astype(weights.dtype) for cell in cells]


def auc(targets: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(R, L) areas under the ROC curve, with ties counted as halves."""
    areas = []
    for truth, score in zip(targets.T, scores.T, strict=True):
        positives, negatives = np.flatnonzero(truth == 1), np.flatnonzero(truth == 0)
        negatives = negatives[np.argsort(score[negatives])]
        below = np.zeros((len(weights), len(negatives) + 1))
        np.cumsum(weights.take(negatives, axis=1), axis=1, out=below[:, 1:])
        ends = (np.searchsorted(score[negatives], score[positives], s) for s in ("left", "right"))
        beaten = sum(below.take(end, axis=1) for end in ends) / 2
        mass = weights.take(positives, axis=1)
        areas.append(ratio((mass * beaten).sum(axis=1), mass.sum(axis=1) * below[:, -1]))
    return np.stack(areas, axis=1)


def call_metrics(
    targets: np.ndarray, calls: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """The paper's metrics of yes-or-no calls: (R,) overall, and (R, L) per label."""
    tp, fp, fn, tn = confusion(targets, calls, weights)
    all_right = ((targets == calls) | np.isnan(targets)).all(axis=1)
    dice = ratio(2 * tp, 2 * tp + fp + fn)
    return {
        "exact_match": ratio(weights @ all_right, weights.sum(axis=1)),
        "hamming_accuracy": ratio((tp + tn).sum(axis=1), (tp + fp + fn + tn).sum(axis=1)),
        "macro_f1": macro(dice),
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "precision": ratio(tp, tp + fp),
        "iou": ratio(tp, tp + fp + fn),
        "dice": dice,
        "accuracy": ratio(tp + tn, tp + fp + fn + tn),
        "false_positive_rate": ratio(fp, fp + tn),
    }


def headline(
    targets: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray | float
) -> dict[str, float]:
    """The overall figures of the images as they are."""
    once = np.ones((1, len(targets)))
    figures = call_metrics(targets, probabilities >= thresholds, once)
    figures["macro_auc"] = macro(auc(targets, probabilities, once))
    return {name: float(value[0]) for name, value in figures.items() if value.ndim == 1}


def reliability(truth: np.ndarray, probability: np.ndarray, bins: int = 10) -> list[np.ndarray]:
    """Images, summed probability and positives in each equal-width bin, for one label."""
    known = ~np.isnan(truth)
    place = np.minimum(probability[known] * bins, bins - 1).astype(int)
    return [np.bincount(place, w, bins) for w in (None, probability[known], truth[known])]


def calibration_error(targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """(L,) expected calibration errors."""
    tables = map(reliability, targets.T, probabilities.T)
    return np.array([ratio(np.abs(said - was).sum(), n.sum()) for n, said, was in tables])


def errors_by_certainty(
    targets: np.ndarray, calls: np.ndarray, uncertainty: np.ndarray
) -> np.ndarray:
    """Wrong label calls among the k most certain images, for k = 1..N."""
    wrong = ((targets != calls) & ~np.isnan(targets)).sum(axis=1)
    return np.cumsum(wrong[np.argsort(uncertainty, kind="stable")])


def errors_set_aside(targets: np.ndarray, calls: np.ndarray, uncertainty: np.ndarray) -> float:
    """The share of wrong label calls that lie in the least certain 20% of images."""
    errors = errors_by_certainty(targets, calls, uncertainty)
    return float(1 - ratio(errors[round(0.8 * len(errors)) - 1], errors[-1]))


def single_label_confusion(targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """(L, L) true label against likeliest label, over the images that have exactly one."""
    single, count = targets.sum(axis=1) == 1, targets.shape[1]
    pairs = targets[single].argmax(axis=1) * count + probabilities[single].argmax(axis=1)
    return np.bincount(pairs, minlength=count**2).reshape(count, -1)


def challenge_score(
    targets: np.ndarray, probabilities: np.ndarray, patients: np.ndarray
) -> dict[str, float]:
    """ODIR's score: kappa, "F1" and AUC of the flattened patient x label matrix, and their mean."""
    patient = np.unique(patients, return_inverse=True)[1]

    def by_patient(values: np.ndarray) -> np.ndarray:
        """Either eye gives a patient a disease; `normal` takes both."""
        sign = np.where(np.arange(values.shape[1]) == 0, -1, 1)
        merged = np.full((patient.max() + 1, values.shape[1]), -np.inf)
        with np.errstate(invalid="ignore"):
            np.maximum.at(merged, patient, sign * values)
        return (sign * merged).reshape(-1, 1)

    truth, score = by_patient(targets), by_patient(probabilities)
    once = np.ones((1, len(truth)))
    tp, fp, fn, tn = confusion(truth, score > 0.5, once)
    figures = {
        "kappa": ratio(2 * (tp * tn - fn * fp), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
        "f1": ratio(tp + tn, tp + fp + fn + tn),
        "auc": auc(truth, score, once),
    }
    parts = {name: value.item() for name, value in figures.items()}
    return parts | {"score": sum(parts.values()) / 3}
