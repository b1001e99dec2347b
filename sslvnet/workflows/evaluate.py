"""Score a labelled dataset as screening would, and measure the result."""

import json
from typing import Any

from sslvnet.datasets.dataset import load_dataset
from sslvnet.evaluation import metrics
from sslvnet.evaluation.bootstrap import with_intervals
from sslvnet.evaluation.calibration import is_diseased, is_healthy
from sslvnet.evaluation.jobs import EvaluateJob
from sslvnet.evaluation.scored import Scored
from sslvnet.evaluation.unseen import load_unseen
from sslvnet.inference.predictor import Predictor
from sslvnet.io import storage
from sslvnet.model.bundle import read_bundle
from sslvnet.model.outputs import LABELS
from sslvnet.report.evaluation import render_page


def evaluate(job: EvaluateJob) -> dict[str, Any]:
    bundle, out = read_bundle(job.model), storage.resolve(job.out)
    dataset, left_out = (
        (load_dataset(job.dataset), 0) if job.include_seen else load_unseen(job.dataset, bundle)
    )
    predictor = Predictor(bundle)
    scored = Scored.of(dataset, predictor)
    report = {
        "model_id": bundle.model_id,
        "precision": predictor.mode,
        "images": len(scored.targets),
        "patients": len(set(scored.dataset.patients)),
        "seen_images_left_out": left_out,
        "seen_images_included": int(dataset.shares_patient_with(set(bundle.seen)).sum()),
        "missing": dataset.missing,
        "unreadable": scored.unreadable,
        "thresholds": dict(zip(LABELS, bundle.operating_point.thresholds, strict=True)),
    } | _measure(scored)
    # JSON has no NaN.
    report = json.loads(json.dumps(report), parse_constant=lambda _: None)
    storage.write(storage.join(out, "metrics.json"), json.dumps(report, indent=1).encode())
    storage.write(storage.join(out, "index.html"), render_page(report, scored, predictor).encode())
    overall = ("macro_auc", "macro_f1", "exact_match", "hamming_accuracy")
    return (
        {name: report[name] for name in ("model_id", "images", "seen_images_left_out")}
        | {"missing_images": len(dataset.missing), "unreadable_images": len(scored.unreadable)}
        | {name: (report["fitted"][name] or {}).get("value") for name in overall}
        | {"page": storage.join(out, "index.html")}
    )


def _measure(scored: Scored) -> dict[str, Any]:
    targets, probability, groups = scored.targets, scored.probability, scored.dataset.groups()
    errors = metrics.calibration_error(targets, probability)
    cleared, diseased, healthy = (
        scored.decisions == "no_finding",
        is_diseased(targets),
        is_healthy(targets),
    )
    return {
        "at_0.5": with_intervals(targets, probability, probability >= 0.5, groups),
        "fitted": with_intervals(targets, probability, scored.calls, groups),
        "cases": dict(zip(LABELS, (targets == 1).sum(axis=0).tolist(), strict=True)),
        "calibration_error": dict(zip(LABELS, errors.tolist(), strict=True))
        | {"mean": float(metrics.macro(errors))},
        "errors_in_least_certain_fifth": metrics.errors_set_aside(
            targets, scored.calls, scored.uncertainty
        ),
        "triage": {
            "diseased_cleared": float(metrics.ratio(cleared[diseased].sum(), diseased.sum())),
            "normal_cleared": float(metrics.ratio(cleared[healthy].sum(), healthy.sum())),
            **{
                d: float((scored.decisions == d).mean())
                for d in ("refer", "review", "ungradable", "no_finding")
            },
        },
        "challenge": metrics.challenge_score(targets, probability, scored.dataset.patients),
        "single_label_confusion": metrics.single_label_confusion(targets, probability).tolist(),
    }
