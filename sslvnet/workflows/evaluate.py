"""Score a labelled dataset as screening would, and measure the result."""

import json
from typing import Any

from sslvnet.datasets.dataset import load_dataset
from sslvnet.evaluation.jobs import EvaluateJob
from sslvnet.evaluation.measures import measure
from sslvnet.evaluation.paired import measured_labels
from sslvnet.evaluation.scored import Scored
from sslvnet.evaluation.unseen import load_unseen
from sslvnet.inference.predictor import Predictor
from sslvnet.io import storage
from sslvnet.model.bundle import read_bundle
from sslvnet.model.outputs import LABELS
from sslvnet.report.evaluation import render_page


def evaluate(job: EvaluateJob) -> dict[str, Any]:
    bundle, out = read_bundle(job.model), storage.resolve(job.out)
    point = bundle.operating_point
    dataset, left_out = (
        (load_dataset(job.dataset, point.labels), 0)
        if job.include_seen
        else load_unseen(job.dataset, bundle)
    )
    predictor = Predictor(bundle)
    scored = Scored.of(dataset, predictor)
    report: dict[str, Any] = {
        "model_id": bundle.model_id,
        "precision": predictor.mode,
        "dataset": storage.resolve(job.dataset),
        "labels": measured_labels(scored),
        "images": len(scored.targets),
        "patients": len(set(scored.dataset.patients)),
        "seen_images_left_out": left_out,
        "seen_images_included": int(dataset.shares_patient_with(set(bundle.seen)).sum()),
        "missing": dataset.missing,
        "unreadable": scored.unreadable,
        "thresholds": dict(zip(point.labels, point.thresholds, strict=True)),
    } | measure(scored)
    # The challenge's score is defined over its eight labels, and no others.
    if tuple(report["labels"]) != LABELS:
        report["challenge"] = dict.fromkeys(report["challenge"])
    # JSON has no NaN.
    report = json.loads(json.dumps(report), parse_constant=lambda _: None)
    storage.write(storage.join(out, "metrics.json"), json.dumps(report, indent=1).encode())
    storage.write(storage.join(out, "index.html"), render_page(report, scored, predictor).encode())
    overall = ("macro_auc", "macro_f1", "exact_match", "hamming_accuracy")
    return (
        {name: report[name] for name in ("model_id", "labels", "images", "seen_images_left_out")}
        | {"missing_images": len(dataset.missing), "unreadable_images": len(scored.unreadable)}
        | {name: (report["fitted"][name] or {}).get("value") for name in overall}
        | {"page": storage.join(out, "index.html")}
    )
