"""A model with a ninth label, a grade and the eye's side, from its table to a night's report."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from sslvnet import load_model
from sslvnet.errors import UserError
from sslvnet.evaluation.jobs import EvaluateJob
from sslvnet.model.bundle import read_bundle
from sslvnet.model.outputs import DISEASES, GRADES, LABELS, RIGHT_EYE
from sslvnet.training.finetune import finetune, finetuning_summary, plan_finetuning
from sslvnet.training.jobs import FinetuneJob
from sslvnet.training.recipe import RECIPES
from sslvnet.workflows.evaluate import evaluate
from tests.helpers import current, encode, variant

RECIPE = replace(RECIPES["tiny"], augment=False, class_weight_power=0.5, monitor="macro_auc")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Of three patients, one is healthy, one has bright spots, and one a ninth disease: dark ones."""
    folder, rows = tmp_path_factory.mktemp("ninth"), []
    (folder / "images").mkdir()
    for number in range(60):
        patient, rng = number // 2, np.random.default_rng(number)
        kind, eye = patient % 3, ("left", "right")[number % 2]
        pixels = (
            variant(number / 20, 300) if number % 2 else variant(number / 20, 300)[:, ::-1].copy()
        )
        for centre in rng.integers(70, 230, (14 * (kind > 0), 2)).tolist():
            cv2.circle(pixels, centre, 11, (250, 240, 120) if kind == 1 else (90, 10, 10), -1)
        (folder / f"images/{patient}_{eye}.jpg").write_bytes(encode(pixels))
        rows.append(
            {"image": f"{patient}_{eye}.jpg", "patient_id": patient, "eye": eye}
            | dict.fromkeys(DISEASES[1:], int(kind == 2))
            | {
                "normal": int(kind == 0),
                "dr_grade": 3 * (kind == 1),
                "vein_occlusion": int(kind == 2),
            }
        )
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def job(table, out, **settings):
    return FinetuneJob(
        dataset=str(table), out=str(out), preset="tiny", **{"recipe": RECIPE} | settings
    )


@pytest.fixture(scope="module")
def ninth(table, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    finetune(plan_finetuning(job(table, out, epochs=8, extra_labels=("vein_occlusion",))))
    return out


def test_a_ninth_label_is_trained_calibrated_and_evaluated(table, ninth, tmp_path):
    point = read_bundle(ninth).operating_point
    assert point.names == (*LABELS, "vein_occlusion", *GRADES, RIGHT_EYE)
    assert point.outputs[8].scale != 1 and not point.outputs[-2].learned
    evaluate(
        EvaluateJob(dataset=str(table), out=str(tmp_path), model=str(ninth), include_seen=True)
    )
    figures = json.loads((tmp_path / "metrics.json").read_text())
    assert figures["fitted"]["auc"]["vein_occlusion"]["value"] > 0.9
    assert figures["grade"]["referable_auc"] > 0.9 and figures["eye"]["images"] == 60
    assert "Vein occlusion: right" in (tmp_path / "index.html").read_text()


def test_a_ninth_label_reaches_a_nights_results_and_report(table, ninth, screen, tmp_path):
    screen(table.parent / "images", tmp_path, model=str(ninth))
    rows = current(tmp_path)
    found = {name for name, row in rows.items() if "vein_occlusion" in (row["labels"] or "")}
    assert {"2_left.jpg", "5_right.jpg"} <= found and "0_left.jpg" not in found
    assert (rows["0_left.jpg"]["dr_grade"], rows["1_left.jpg"]["dr_grade"]) == (0, 3)
    assert "Vein occlusion" in (tmp_path / "report/index.html").read_text()


def test_tuning_on_one_label_keeps_the_others_and_the_limits(table, ninth, tmp_path):
    before = read_bundle(ninth)
    point = replace(before.operating_point, clear_below=0.6)
    start = replace(before, operating_point=point).save(tmp_path / "start", before.read_weights())
    partial = table.with_name("partial.csv")
    pd.read_csv(table)[["image", "patient_id", "dr_grade"]].to_csv(partial, index=False)
    plan = plan_finetuning(job(partial, tmp_path / "run", epochs=2, init=start.location))
    finetune(plan)
    summary = finetuning_summary(plan)
    assert summary["can_clear_eyes"] and {"glaucoma", "vein_occlusion"} <= {
        *summary["kept_from_init"]
    }
    assert read_bundle(tmp_path / "run").operating_point.clear_below <= 0.6
    images = [table.parent / f"images/{patient}_left.jpg" for patient in range(3)]
    old, new = (load_model(model).predict(images) for model in (start.location, tmp_path / "run"))
    assert [p.decision == "refer" for p in new] == [False, True, True]
    for a, b in zip(old, new, strict=True):
        changed = {k for k, v in a.probabilities.items() if abs(v - b.probabilities[k]) > 1e-6}
        assert changed == {"diabetic_retinopathy"} and a.quality == b.quality

    plenty = replace(RECIPE, probe_below=10)
    plan = plan_finetuning(job(partial, tmp_path / "whole", init=start.location, recipe=plenty))
    (teacher,) = plan.teachers
    assert not plan.recipe.linear_probe and list(teacher.outputs) == summary["kept_from_init"]


def test_a_label_that_the_table_lacks_is_named(table, tmp_path):
    with pytest.raises(UserError, match="a column 'drusen'"):
        plan_finetuning(job(table, tmp_path, extra_labels=("drusen",)))
    for name in ("eye", "right_eye", "glaucoma", "Two words"):
        with pytest.raises(ValueError, match=name):
            job(table, tmp_path, extra_labels=(name,))
