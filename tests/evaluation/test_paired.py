from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from sslvnet.datasets.dataset import Dataset
from sslvnet.evaluation.measures import measure
from sslvnet.evaluation.paired import paired_figures, quadratic_kappa
from sslvnet.evaluation.scored import Scored
from sslvnet.model.outputs import LABELS

IMAGES = 240


def scored(noise, seed):
    """Models of one dataset, which share most of their errors."""
    shared, own = np.random.default_rng(0), np.random.default_rng(seed)
    targets = (shared.random((IMAGES, 8)) < 0.15).astype(np.float32)
    targets[:, 0] = ~targets[:, 1:].any(axis=1)
    grades = targets[:, 1] * shared.integers(1, 5, IMAGES)
    names = np.arange(IMAGES).astype(str).astype(object)
    dataset = Dataset(
        uris=names,
        patients=names[::2].repeat(2),
        hashes=names,
        targets=targets,
        extras=np.column_stack([grades >= 2, grades >= 3, grades >= 4, np.arange(IMAGES) % 2]),
        is_odir=False,
    )
    logits = 3 * targets - 2 + shared.normal(size=targets.shape)
    probability = 1 / (1 + np.exp(-logits - noise * own.normal(size=targets.shape)))
    calls = probability > 0.5
    return Scored(
        dataset=dataset,
        labels=LABELS,
        targets=targets,
        probability=probability,
        calls=calls,
        uncertainty=own.random(IMAGES),
        decisions=np.where(calls[:, 1:].any(axis=1), "refer", "no_finding"),
        grades=np.round(4 * probability[:, 1] ** 2),
        referable=probability[:, 1],
        right_eye=np.full(IMAGES, np.nan),
        unreadable={},
    )


def test_each_side_is_what_evaluate_gives_and_pairing_narrows_the_difference():
    a, b = scored(0.0, 1), scored(0.4, 2)
    overall = paired_figures(a, b)["overall"]
    for side, model in (("a", a), ("b", b)):
        alone = measure(model)
        assert overall["macro_auc"][side] == pytest.approx(alone["fitted"]["macro_auc"])
        expected = alone["triage"] | {
            "referable_auc": alone["grade"]["referable_auc"],
            "grade_kappa": alone["grade"]["kappa"],
        }
        assert {name: overall[name][side]["value"] for name in expected} == pytest.approx(expected)
    first, second, change = overall["macro_auc"].values()
    assert change["value"] == pytest.approx(second["value"] - first["value"])
    assert change["high"] - change["low"] < first["high"] - first["low"]
    # The two intervals overlap, and only the pairing shows the loss.
    assert second["high"] > first["low"] and change["high"] < 0


def test_a_model_against_itself_differs_by_nothing():
    for cells in paired_figures(scored(0.3, 1), scored(0.3, 1))["overall"].values():
        assert cells["difference"] == {"value": 0, "low": 0, "high": 0}


def test_only_what_both_models_give_is_compared():
    a, b = scored(0.0, 1), scored(0.4, 2)
    lacking = np.full(IMAGES, np.nan)
    unlearned = np.where(np.array(LABELS) == "glaucoma", np.nan, a.targets)
    older = replace(a, targets=unlearned, grades=lacking, referable=lacking)
    table = paired_figures(older, b)
    assert "glaucoma" not in table["labels"]
    areas = [roc_auc_score(b.targets[:, n], b.probability[:, n]) for n in range(8) if n != 2]
    overall = table["overall"]
    assert overall["macro_auc"]["b"]["value"] == pytest.approx(np.mean(areas))
    assert overall["grade_kappa"]["b"] and overall["grade_kappa"]["difference"] is None
    assert overall["diseased_cleared"] == paired_figures(a, b)["overall"]["diseased_cleared"]


@pytest.mark.parametrize("seed", range(3))
def test_weighted_kappa_is_scikit_learns(seed):
    truth, given, weights = np.random.default_rng(seed).integers(0, 5, (3, 60))
    expected = cohen_kappa_score(truth, given, weights="quadratic", sample_weight=weights)
    assert quadratic_kappa(1.0 * truth, given, 1.0 * weights[None]) == pytest.approx([expected])
