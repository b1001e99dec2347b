"""Measure each fast precision against eager fp32. A bundle runs only those that hold."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from sslvnet.evaluation.metrics import headline
from sslvnet.inference import triage
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import GPU_MODE, native_cpu_modes
from sslvnet.model.bundle import Bundle
from sslvnet.model.outputs import OperatingPoint

MEAN_CHANGE, AUC_CHANGE, SAME_CALLS = 0.005, 0.003, 0.995
_FEWEST_IMAGES = 100
# At this rate, a thousand new images keep `SAME_CALLS` with two standard errors to spare.
_EXPECTED_FLIPS = 0.0036
_NUDGES = np.linspace(-0.5, 0.5, 41)


def compare(
    point: OperatingPoint, reference: np.ndarray, fast: np.ndarray, targets: np.ndarray
) -> dict[str, Any]:
    """How logits from a fast path differ from the reference's."""
    pair = [triage.probabilities(point, logits) for logits in (reference, fast)]
    areas = [
        headline(targets[:, : len(point.labels)], np.nan_to_num(p), 0.5)["macro_auc"] for p in pair
    ]

    def flips(nudge: float) -> float:
        thresholds = triage.sigmoid(triage.logit(np.array(point.thresholds)) + nudge)
        calls = [triage.label_calls(thresholds, p)[:, point.learned] for p in pair]
        return float(np.not_equal(*calls).mean())

    # Flips at the thresholds themselves are too few to count well; those nearby add evidence.
    same, expected = 1 - flips(0), float(np.mean([flips(nudge) for nudge in _NUDGES]))
    steady = same >= SAME_CALLS and expected <= _EXPECTED_FLIPS
    change = np.abs(pair[0] - pair[1])[:, point.learned].mean()
    drift = abs(areas[0] - areas[1])
    return {
        "images": len(targets),
        "mean_change": float(change),
        "auc_change": drift,
        "same_calls": same,
        "expected_same_calls": 1 - expected,
        "holds": bool(change <= MEAN_CHANGE and drift <= AUC_CHANGE and steady),
    }


def measure_modes(
    bundle: Bundle,
    weights: bytes,
    images: Callable[[], Iterable[np.ndarray]],
    reference: np.ndarray,
    targets: np.ndarray,
) -> dict[str, dict[str, Any]]:
    """The modes that this machine can run, fastest first, until each kind of processor has one."""
    if len(targets) < _FEWEST_IMAGES:
        return {}
    modes = [GPU_MODE] * torch.cuda.is_available() + (
        native_cpu_modes() if find_spec("openvino") else []
    )
    records: dict[str, dict[str, Any]] = {}
    for mode in modes:
        needs = {"fp32", *mode.split("+")}
        if not any(r["holds"] and needs.issuperset(m.split("+")) for m, r in records.items()):
            device = "cuda" if mode == GPU_MODE else "cpu"
            fast = Predictor(bundle, weights, device=device, mode=mode).outputs(images()).logits
            records[mode] = compare(bundle.operating_point, reference, fast, targets)
    return records
