"""The evaluation page's figures, each as a PNG, over the labels that the dataset has."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sslvnet.evaluation import metrics
from sslvnet.evaluation.scored import Scored
from sslvnet.model.outputs import title

_OF_CALLS = ("sensitivity", "specificity", "precision", "iou", "dice", "accuracy")


def draw_all(
    report: dict[str, Any], scored: Scored, history: list[dict[str, float]]
) -> dict[str, bytes]:
    """By title."""
    figures = {}
    if _measurable(scored):
        figures = {"ROC curves": _roc(scored), "Calibration": _calibration(scored)}
    figures["Risk and coverage"] = _risk_coverage(scored)
    if (single := np.array(report["single_label_confusion"])).any():
        figures["Confusion among images with one label"] = _confusion(single, scored.labels)
    if len(labels := report["labels"]) > 1:
        figures |= {
            "Metrics by label, at fitted thresholds": _bars(report["fitted"], _OF_CALLS, labels),
            "False-positive rate at 0.5": _bars(report["at_0.5"], ("false_positive_rate",), labels),
        }
    if history:
        figures["From the model's training: loss"] = _curves(
            history, ("train_loss", "validation_loss")
        )
        figures["From the model's training: validation scores"] = _curves(
            history, ("exact_match", "hamming_accuracy", "macro_f1", "macro_auc")
        )
    return {name: _finish(axes) for name, axes in figures.items()}


def _axes(x: str = "", y: str = "") -> Any:
    figure = Figure(figsize=(5.6, 4.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _finish(axes: Any) -> bytes:
    if axes.get_legend_handles_labels()[0]:
        axes.figure.legend(fontsize=8, frameon=False, ncols=3, loc="outside lower center")
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def _measurable(scored: Scored) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """(label, truth, probability) for each label that has both kinds of case."""
    columns = zip(range(len(scored.labels)), scored.targets.T, scored.probability.T, strict=True)
    return [(i, t[~np.isnan(t)], p[~np.isnan(t)]) for i, t, p in columns if 0 in t and 1 in t]


def _roc(scored: Scored) -> Any:
    axes = _axes("False-positive rate", "Sensitivity")
    axes.plot((0, 1), (0, 1), ":", color="grey")
    for i, truth, probability in _measurable(scored):
        ranked = truth[np.argsort(-probability)]
        rates = (np.append(0, np.cumsum(hits)) / hits.sum() for hits in (1 - ranked, ranked))
        axes.plot(*rates, color=f"C{i}", label=title(scored.labels[i]))
    return axes


def _calibration(scored: Scored) -> Any:
    axes = _axes("Stated probability", "Share that had the label")
    axes.plot((0, 1), (0, 1), ":", color="grey")
    for i, truth, probability in _measurable(scored):
        images, said, was = metrics.reliability(truth, probability)
        full = images >= 5
        axes.plot(
            said[full] / images[full],
            was[full] / images[full],
            ".-",
            color=f"C{i}",
            label=title(scored.labels[i]),
        )
    return axes


def _risk_coverage(scored: Scored) -> Any:
    axes = _axes("Share of images kept, most certain first", "Wrong label calls an image")
    errors = metrics.errors_by_certainty(scored.targets, scored.calls, scored.uncertainty)
    kept = np.arange(1, len(errors) + 1)
    axes.plot(kept / len(errors), errors / kept)
    return axes


def _confusion(counts: np.ndarray, labels: Sequence[str]) -> Any:
    axes = _axes("Likeliest label", "True label")
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    _name_columns(axes, labels)
    axes.set_yticks(range(len(labels)), list(map(title, labels)), fontsize=8)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(
            column,
            row,
            count,
            ha="center",
            va="center",
            color="w" if shares[row, column] > 0.5 else "k",
        )
    return axes


def _bars(table: dict[str, Any], names: tuple[str, ...], labels: Sequence[str]) -> Any:
    axes, width = _axes(), 0.8 / len(names)
    for k, name in enumerate(names):
        heights = [(table[name][label] or {}).get("value", np.nan) for label in labels]
        axes.bar(
            np.arange(len(labels)) - 0.4 + (k + 0.5) * width,
            heights,
            width,
            label=name.replace("_", " "),
        )
    _name_columns(axes, labels)
    return axes


def _name_columns(axes: Any, labels: Sequence[str]) -> None:
    axes.set_xticks(
        range(len(labels)), list(map(title, labels)), fontsize=8, rotation=30, ha="right"
    )


def _curves(history: list[dict[str, float]], names: tuple[str, ...]) -> Any:
    axes = _axes("Epoch")
    for name in names:
        axes.plot(
            range(1, len(history) + 1),
            [epoch[name] for epoch in history],
            ".-",
            label=name.replace("_", " "),
        )
    return axes
