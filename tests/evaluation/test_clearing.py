from dataclasses import replace

import numpy as np
import pytest

from sslvnet.datasets.dataset import Dataset
from sslvnet.evaluation import calibration, clearing, measures
from sslvnet.evaluation.scored import Scored
from sslvnet.inference import triage
from sslvnet.model.outputs import GRADES, LABELS, OperatingPoint

POINT = OperatingPoint.uncalibrated((*LABELS, *GRADES))
NAN = np.nan


@pytest.mark.parametrize(("cases", "sensitivity"), [(30, 0.95), (130, 0.98), (2000, 0.98)])
def test_a_grave_findings_limit_keeps_its_promise_on_new_cases(cases, sensitivity):
    # Scores are uniform, so a limit is also the share of new cases that it clears.
    draws = np.random.default_rng(0).random((300, cases))
    limits = np.array([clearing.grave_limit(scores, sensitivity, 1.0) for scores in draws])
    assert 0.15 < (limits > 1 - sensitivity).mean() < 0.3
    assert limits.mean() < 1 - sensitivity


def test_too_few_cases_can_only_tighten_a_limit():
    assert clearing.grave_limit(np.array([0.3, 0.5]), 0.95, 0.1) == 0.1
    assert clearing.grave_limit(np.array([0.04, 0.5]), 0.95, 0.1) == 0.04
    assert clearing.grave_limit(np.array([]), 0.95, 0.1) == 0.1


def eyes(seed, count=6000):
    """Half are healthy. Cataract is easy to see, and the two grave findings are hard."""
    rng = np.random.default_rng(seed)
    kind = rng.choice((0, 1, 2, 3), count, p=(0.5, 0.08, 0.08, 0.34))
    targets = np.eye(11)[kind]
    targets[:, 8] = targets[:, 1]
    logits = rng.normal(-4, 1, targets.shape) + targets * [0, 3, 3, 9, 0, 0, 0, 0, 3, 0, 0]
    logits[:, 0] = 3
    return triage.calibrated(POINT, logits), targets, np.ones(count, bool)


def test_grave_findings_are_held_to_their_own_limits():
    (probability, targets, clear), fitting = eyes(1), eyes(0)
    shares = [
        [clearing.cleared(point, probability, clear)[targets[:, i] == 1].mean() for i in (8, 2, 0)]
        for point in (
            clearing.fit_clearing(POINT, *fitting, grave={}),
            clearing.fit_clearing(POINT, *fitting),
        )
    ]
    (referable, glaucoma, _), guarded = shares
    assert referable > 0.2 and glaucoma > 0.2
    assert guarded[0] < 0.03 and guarded[1] < 0.06 and guarded[2] > 0.5


def test_recalibration_holds_back_the_same_eyes():
    probability, targets, clear = eyes(2, 600)
    logits = triage.logit(probability)
    before = replace(POINT, clear_below=1.0).with_output("glaucoma", clear_below=0.03)
    after = calibration.fit_outputs(before, logits, targets, np.arange(11) == 2)
    low = [triage.low_risk(point, triage.calibrated(point, logits)) for point in (before, after)]
    assert after.outputs[2].scale > 1.5 and 0.2 < low[0].mean() < 0.8 and np.array_equal(*low)


def test_visits_grades_and_sides_are_measured():
    grades = np.array([0, 0, 0, 0, 2, 0, 4, NAN])
    targets = np.full((8, 8), NAN)
    targets[:, 0], targets[:, 1] = grades == 0, grades != 0
    extras = np.column_stack(
        [*(np.where(grades >= 0, grades >= g, NAN) for g in (2, 3, 4)), np.arange(8) % 2]
    )
    names = np.arange(8).astype(str)
    scored = Scored(
        dataset=Dataset(names, np.array([*"aabbccde"]), names, targets, extras, False),
        labels=LABELS,
        targets=targets,
        probability=targets,
        calls=targets == 1,
        uncertainty=np.zeros(8),
        decisions=np.where([1, 1, 1, 0, 1, 1, 0, 0], "no_finding", "refer"),
        grades=np.array([0, 0, 0, NAN, 2, 0, 4, 1]),
        referable=np.array([0.1, 0.1, 0.1, 0.5, 0.3, 0.1, 0.9, 0.5]),
        right_eye=np.array([0, 1, 0, 0, NAN, NAN, 0, 1]),
        unreadable={},
    )
    figures = measures.triage_figures(scored)
    assert (figures["normal_cleared"], figures["normal_visits_cleared"]) == (0.8, 0.5)
    assert (figures["referable_cleared"], figures["diseased_visits_cleared"]) == (0.5, 1)
    assert np.isnan(figures["glaucoma_cleared"])
    assert measures.grade_figures(scored) == pytest.approx(
        {"images": 6, "referable_cases": 2, "referable_auc": 0.9, "kappa": 1}
    )
    assert measures.eye_figures(scored) == {"images": 8, "given": 0.75, "right": 5 / 6}
