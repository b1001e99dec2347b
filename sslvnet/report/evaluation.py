"""One self-contained HTML page for an evaluation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sslvnet.evaluation.ablation_tables import interval_text
from sslvnet.evaluation.metrics import confusion
from sslvnet.evaluation.scored import Scored
from sslvnet.imaging.overlay import overlay, to_jpeg
from sslvnet.imaging.retina import load_retina
from sslvnet.inference.predictor import Predictor
from sslvnet.io import storage
from sslvnet.model.outputs import LABELS
from sslvnet.report.figures import data_url, draw_all
from sslvnet.report.render import render


def render_page(report: dict[str, Any], scored: Scored, predictor: Predictor) -> str:
    counts = np.concatenate(
        confusion(scored.targets, scored.calls, np.ones((1, len(scored.calls))))
    )
    return render(
        "evaluation.html",
        report=report,
        interval=interval_text,
        counts=dict(zip(LABELS, counts.T.astype(int).tolist(), strict=True)),
        figures=draw_all(report, scored, predictor.bundle.training.get("history", [])),
        gallery=list(_gallery(scored, predictor)),
    )


def _gallery(scored: Scored, predictor: Predictor) -> Iterator[dict[str, Any]]:
    """For each disease, the likeliest image among its right calls, false alarms and misses."""
    for column, label in list(enumerate(LABELS))[1:]:
        truth, called = scored.targets[:, column], scored.calls[:, column]
        kinds = {
            "Right": (truth == 1) & called,
            "False alarm": (truth == 0) & called,
            "Missed": (truth == 1) & ~called,
        }
        for kind, among in kinds.items():
            if among.any():
                row = np.argmax(np.where(among, scored.probability[:, column], -1))
                uri = scored.dataset.uris[row]
                retina = load_retina(
                    storage.read(uri), uri, predictor.bundle.architecture.image_size
                )
                picture = overlay(retina.pixels, predictor.heat_map(retina.pixels, label))
                yield {
                    "label": label,
                    "kind": kind,
                    "name": storage.name_of(uri),
                    "probability": scored.probability[row, column],
                    "truth": [
                        name for name, t in zip(LABELS, scored.targets[row], strict=True) if t == 1
                    ],
                    "picture": data_url(to_jpeg(picture, retina.aspect), "jpeg"),
                }
