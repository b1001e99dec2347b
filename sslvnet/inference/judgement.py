"""From the network's answers and the quality measures to a prediction. It needs no network."""

from collections.abc import Sequence

import numpy as np

from sslvnet.imaging.quality import CLEAR, Measures, judge_all
from sslvnet.inference import triage
from sslvnet.inference.answers import Answers
from sslvnet.inference.gate import gate
from sslvnet.inference.prediction import Prediction
from sslvnet.model.bundle import Bundle
from sslvnet.model.outputs import NORMAL, REFERABLE


def judge(bundle: Bundle, answers: Answers, measures: Sequence[Measures]) -> list[Prediction]:
    point, names = bundle.operating_point, bundle.operating_point.names
    every = triage.calibrated(point, answers.logits)
    labels, probability = point.labels, every[:, : len(point.labels)]
    low_risk = triage.low_risk(point, every)
    grades, eyes = triage.dr_grades(point, every), triage.eyes_seen(point, every)
    variance = triage.probabilities(point, answers.samples).var(axis=1)
    calls = triage.label_calls(point.thresholds, probability)
    risks, doubts = triage.risk(probability), triage.uncertainty(point, probability, variance)
    strangeness = answers.novelty[:, 0] / (bundle.novelty_limit or np.inf)
    finite = np.isfinite(answers.logits).all(axis=1) & np.isfinite(strangeness)
    judged = list(zip(*(part.tolist() for part in judge_all(np.array(measures))), strict=True))
    predictions = []
    for i, image in enumerate(measures):
        if not finite[i]:
            predictions.append(Prediction(status="failed", reason="not_finite"))
            continue
        found = {labels[n]: n for n in np.flatnonzero(calls[i]).tolist()}
        quality, fault = gate(image, float(strangeness[i]), "cataract" in found, judged[i])
        decision, reason = triage.decide(point, calls[i], low_risk[i], quality < CLEAR)
        if fault:
            decision, reason, found = "ungradable", fault, {}
        predictions.append(
            Prediction(
                decision=decision,
                reason=reason,
                labels=list(found),
                probabilities=_by_name(labels, probability[i]),
                uncertainties=_by_name(labels, variance[i]),
                uncertainty=float(doubts[i]),
                risk=float(risks[i]),
                quality=quality,
                dr_grade=None if fault else grades[i],
                prob_referable_dr=_by_name(names, every[i]).get(REFERABLE),
                eye_seen=None if fault else eyes[i],
                gradcam={name: answers.heat_map(i, n) for name, n in found.items() if n != NORMAL},
            )
        )
    return predictions


def _by_name(names: Sequence[str], values: np.ndarray) -> dict[str, float]:
    """Without the NaN of an output that was never learned."""
    return {name: v for name, v in zip(names, values.tolist(), strict=True) if v == v}
