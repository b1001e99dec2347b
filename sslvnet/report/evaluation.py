"""One self-contained HTML page for an evaluation. It shows only what the dataset can measure."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sslvnet.evaluation.measures import triage_cases
from sslvnet.evaluation.metrics import confusion
from sslvnet.evaluation.scored import Scored
from sslvnet.imaging.overlay import overlay, to_jpeg
from sslvnet.imaging.reading import read_retina
from sslvnet.inference.predictor import Predictor
from sslvnet.io import storage
from sslvnet.model.outputs import NORMAL
from sslvnet.report.figures import draw_all
from sslvnet.report.render import render


def render_page(report: dict[str, Any], scored: Scored, predictor: Predictor) -> str:
    once = np.ones((1, len(scored.calls)))
    counts = np.concatenate(confusion(scored.targets, scored.calls, once)).T.astype(int)
    return render(
        "evaluation.html",
        report=report,
        unmeasured=[label for label in scored.labels if label not in report["labels"]],
        counts=dict(zip(scored.labels, counts.tolist(), strict=True)),
        shares={
            name: (int(marks[among].sum()), int(among.sum()))
            for name, (marks, among) in triage_cases(scored).items()
        },
        figures=draw_all(report, scored, predictor.bundle.training.get("history", [])),
        gallery=list(_gallery(scored, predictor)),
    )


def _gallery(scored: Scored, predictor: Predictor) -> Iterator[dict[str, Any]]:
    """For each disease, the likeliest image among its right calls, false alarms and misses."""
    for column, label in enumerate(scored.labels):
        truth, called = scored.targets[:, column], scored.calls[:, column]
        kinds = {
            "Right": (truth == 1) & called,
            "False alarm": (truth == 0) & called,
            "Missed": (truth == 1) & ~called,
        }
        for kind, among in kinds.items():
            if column == NORMAL or not among.any():
                continue
            row = np.argmax(np.where(among, scored.probability[:, column], -1))
            uri = scored.dataset.uris[row]
            retina = read_retina(uri, predictor.bundle.architecture.image_size)
            picture = overlay(retina.pixels, predictor.heat_map(retina.pixels, label))
            yield {
                "label": label,
                "kind": kind,
                "name": storage.name_of(uri),
                "probability": scored.probability[row, column],
                "truth": [scored.labels[n] for n in np.flatnonzero(scored.targets[row] == 1)],
                "picture": to_jpeg(picture, retina.aspect),
            }
