import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from sslvnet.evaluation import calibration, clearing, metrics
from sslvnet.evaluation.bootstrap import with_intervals
from sslvnet.evaluation.fidelity import compare
from sslvnet.inference.triage import sigmoid
from sslvnet.model.outputs import OperatingPoint


def sample(seed, images=80):
    rng = np.random.default_rng(seed)
    targets = (rng.random((images, 8)) < 0.3).astype(float)
    return targets, (0.3 * targets + 0.7 * rng.random((images, 8))).round(1), rng


@given(st.integers(0, 999))
def test_weighted_metrics_agree_with_scikit_learn(seed):
    targets, scores, rng = sample(seed)
    calls, weights = scores >= 0.5, rng.integers(0, 4, len(targets)).astype(float)
    ours = metrics.call_metrics(targets, calls, weights[None]) | {
        "auc": metrics.auc(targets, scores, weights[None])
    }
    each = {"average": None, "sample_weight": weights}
    theirs = {
        "exact_match": sk.accuracy_score(targets, calls, sample_weight=weights),
        "hamming_accuracy": 1 - sk.hamming_loss(targets, calls, sample_weight=weights),
        "macro_f1": sk.f1_score(targets, calls, average="macro", sample_weight=weights),
        "sensitivity": sk.recall_score(targets, calls, **each),
        "specificity": sk.recall_score(1 - targets, ~calls, **each),
        "precision": sk.precision_score(targets, calls, **each),
        "iou": sk.jaccard_score(targets, calls, **each),
        "auc": sk.roc_auc_score(targets, scores, **each),
    }
    for name, value in theirs.items():
        np.testing.assert_allclose(ours[name][0], value, err_msg=name)


def test_unknown_labels_are_left_out():
    targets, scores, _ = sample(1)
    targets[:30, 0], targets[:, 1:] = np.nan, np.nan
    figures = metrics.headline(targets, scores, 0.5)
    assert figures["macro_auc"] == pytest.approx(sk.roc_auc_score(targets[30:, 0], scores[30:, 0]))
    assert figures["macro_f1"] == pytest.approx(sk.f1_score(targets[30:, 0], scores[30:, 0] >= 0.5))


def test_the_challenge_score_is_by_patient_and_flattened():
    targets, scores, _ = sample(2)
    truth, score = (
        np.c_[x.reshape(40, 2, 8).min(1)[:, :1], x.reshape(40, 2, 8).max(1)[:, 1:]].ravel()
        for x in (targets, scores)
    )
    parts = [
        sk.cohen_kappa_score(truth, score > 0.5),
        sk.f1_score(truth, score > 0.5, average="micro"),
        sk.roc_auc_score(truth, score),
    ]
    assert metrics.challenge_score(targets, scores, np.arange(80) // 2)["score"] == pytest.approx(
        np.mean(parts)
    )


def test_copies_of_a_patient_do_not_narrow_the_interval():
    targets, scores, _ = sample(3)
    once = with_intervals(targets, scores, scores >= 0.5, np.arange(80))["macro_auc"]
    copied = [np.repeat(x, 4, axis=0) for x in (targets, scores, scores >= 0.5, np.arange(80))]
    assert with_intervals(*copied)["macro_auc"] == pytest.approx(once)
    assert once["low"] < once["value"] < once["high"]


def test_platt_scaling_recovers_the_truth_and_lowers_the_error():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, 20_000)
    truth = (rng.random(20_000) < sigmoid(0.5 * logits - 1)).astype(float)
    scale, shift = calibration.platt(logits, truth)
    assert (scale, shift) == pytest.approx((0.5, -1), abs=0.05)
    errors = metrics.calibration_error(
        np.c_[truth, truth], sigmoid(np.c_[logits, scale * logits + shift])
    )
    assert errors[0] > 0.1 and errors[1] < 0.015


def test_the_clearing_limit_keeps_its_promise_on_new_cases():
    # Risks are uniform, so a limit is also the share of new diseased eyes that it clears.
    limits = np.array(
        [clearing.clearing_limit(r, 0.9) for r in np.random.default_rng(0).random((1000, 300))]
    )
    assert (limits > 0.1).mean() < 0.06 and limits.mean() > 0.06
    needed = clearing.cases_needed(0.9)
    assert clearing.clearing_limit(np.full(needed - 1, 0.5), 0.9) == 0
    assert clearing.clearing_limit(np.full(needed, 0.5), 0.9) == 0.5


def test_fidelity_fails_for_noisy_logits():
    targets, scores, rng = sample(4, 500)
    logits, point = 8 * scores - 4.1, OperatingPoint.uncalibrated()
    assert compare(point, logits, logits + 1e-3, targets)["holds"]
    assert not compare(point, logits, logits + rng.normal(0, 0.1, logits.shape), targets)["holds"]


def test_fidelity_is_not_passed_by_luck_at_the_thresholds():
    targets, _, rng = sample(5, 500)
    logits = rng.choice((-1, 1), targets.shape) * rng.uniform(0.1, 1.1, targets.shape)
    noisy = logits + rng.uniform(-0.03, 0.03, logits.shape)
    found = compare(OperatingPoint.uncalibrated(), logits, noisy, targets)
    assert found["same_calls"] == 1 and found["mean_change"] < 0.005
    assert found["expected_same_calls"] < 0.996 and not found["holds"]
