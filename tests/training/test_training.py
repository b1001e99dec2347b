"""The loop, called from Python without Ray."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from sslvnet import load_model
from sslvnet.errors import UserError
from sslvnet.evaluation.jobs import CalibrateJob, EvaluateJob
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.model.bundle import read_bundle
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import unpack
from sslvnet.training.ablate import VARIANTS, ablate
from sslvnet.training.finetune import finetune, plan_finetuning
from sslvnet.training.jobs import AblateJob, FinetuneJob, PretrainJob
from sslvnet.training.loop import Trainer
from sslvnet.training.objectives.self_supervised import nt_xent
from sslvnet.training.objectives.supervised import Supervised, weighted_bce
from sslvnet.training.pretrain import plan_pretraining, pretrain
from sslvnet.training.recipe import RECIPES
from sslvnet.training.start import read_start
from sslvnet.workflows.calibrate import calibrate
from sslvnet.workflows.evaluate import evaluate
from tests.helpers import write_dataset

RECIPE = RECIPES["tiny"]


def job(dataset, out, **settings):
    return FinetuneJob(dataset=dataset, out=str(out), preset="tiny", **settings)


def test_nt_xent_matches_its_definition():
    pairs = torch.randn(5, 2, 7, generator=torch.Generator().manual_seed(0))
    views, total = pairs.flatten(0, 1), 0
    for i in range(10):
        scores = {
            j: (F.cosine_similarity(views[i], views[j], dim=0) / 0.2).exp()
            for j in range(10)
            if j != i
        }
        total -= (scores[i + 1 if i % 2 == 0 else i - 1] / sum(scores.values())).log()
    torch.testing.assert_close(nt_xent(pairs, 5, 0.2), total / 10)


def test_an_unknown_label_has_no_gradient():
    logits = torch.zeros(1, 8, requires_grad=True)
    weighted_bce(logits, torch.tensor([[1, 0] + [torch.nan] * 6]), torch.full((8,), 3.0)).backward()
    assert (16 * logits.grad[0]).tolist() == [-3, 1] + [0] * 6


@pytest.mark.parametrize(("part_weight", "alone"), [(1.0, True), (0.5, False)])
def test_at_full_part_weight_each_backbone_learns_alone(part_weight, alone):
    def vit_gradient(seed):
        torch.manual_seed(0)
        network, targets = SSLVNet(ARCHITECTURES["tiny"]), torch.eye(8)[:2]
        pixels = torch.randint(0, 256, (2, 224, 224, 3), dtype=torch.uint8)
        torch.manual_seed(seed)
        network.head.outputs["transformer"].reset_parameters()
        objective = Supervised(network, replace(RECIPE, part_weight=part_weight), targets.numpy())
        objective({"pixels": pixels, "targets": targets, "keep": None}, 2)["labels"].backward()
        return network.backbones["vit"].body.norm.weight.grad

    assert torch.equal(vit_gradient(1), vit_gradient(2)) == alone


def test_a_bundle_without_a_spot_counter_can_start_a_run_with_one(trained):
    counting = replace(ARCHITECTURES["tiny"], spot_counter=True)
    start = read_start(str(trained), counting)
    ours, theirs = start.network(counting, RECIPE).state_dict(), unpack(start.weights)
    assert all(torch.equal(ours[name], theirs[name]) for name in ours if ".spots." not in name)


def test_the_model_learns_and_is_evaluated_on_unseen_patients_only(dataset, trained, tmp_path):
    found = evaluate(EvaluateJob(dataset=dataset, out=str(tmp_path), model=str(trained)))
    split = [row["split"] for row in csv.DictReader((trained / "split.csv").open())]
    assert found["images"] == split.count("test") == 48 - found["seen_images_left_out"]
    assert found["macro_auc"] > 0.9
    figures = json.loads((tmp_path / "metrics.json").read_text())
    assert figures["fitted"]["auc"]["glaucoma"] is None
    page = (tmp_path / "index.html").read_text()
    # No image has all its labels known, so there is no confusion matrix.
    assert page.count("data:image/png") == 7 and "Diabetic retinopathy: right" in page
    assert any((trained / "tensorboard").iterdir()) and not (trained / "cache").exists()


def test_a_label_that_was_never_taught_gets_no_probability_and_clears_nobody(dataset, trained):
    found = load_model(trained).predict((Path(dataset).parent / "images").iterdir())
    assert list(found[0].probabilities) == ["normal", "diabetic_retinopathy"]
    assert {(p.decision, p.reason) for p in found} == {("refer", None), ("review", "partial_model")}


def test_other_settings_in_the_same_folder_are_an_error(dataset, trained):
    plan_finetuning(job(dataset, trained, epochs=8, workers=2))
    with pytest.raises(UserError, match="epochs was 8, now 3"):
        plan_finetuning(job(dataset, trained, epochs=3))
    with pytest.raises(UserError, match="not empty"):
        plan_finetuning(job(dataset, Path(dataset).parent))


def test_a_resumed_run_ends_with_the_same_weights(dataset, tmp_path, monkeypatch):
    recipe = replace(
        RECIPE,
        average_epochs=1,
        schedule="cosine",
        joint_weight=0.1,
        checkpoint_seconds=0,
        batch_size=2,
    )
    settings, update = {"recipe": recipe, "epochs": 1}, Trainer._update
    finetune(plan_finetuning(job(dataset, tmp_path / "whole", **settings)))

    def fail_at_step_12(trainer):
        assert trainer.progress.step < 12
        update(trainer)

    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(Trainer, "_update", fail_at_step_12)
        finetune(plan_finetuning(job(dataset, tmp_path / "cut", **settings)))
    assert torch.load(tmp_path / "cut/checkpoint.pt")["progress"]["step"] == 10
    monkeypatch.setattr("sslvnet.datasets.cache.read_retina", None)
    finetune(plan_finetuning(job(dataset, tmp_path / "cut", **settings)))
    assert read_bundle(tmp_path / "cut").model_id == read_bundle(tmp_path / "whole").model_id


def test_finetuning_refuses_pretraining_that_saw_held_out_patients(dataset, tmp_path):
    images = shutil.copytree(Path(dataset).parent / "images", tmp_path / "copies")
    (images / "notes.txt").write_text("not an image")
    recipe = replace(RECIPE, rotation_weight=0, jigsaw_weight=0, reconstruction_weight=0)
    for name, hold_out in (("leaky", None), ("clean", dataset)):
        pretrain(
            plan_pretraining(
                PretrainJob(
                    images=str(images),
                    out=str(tmp_path / name),
                    preset="tiny",
                    hold_out=hold_out,
                    recipe=recipe,
                )
            )
        )
    with pytest.raises(UserError, match="has seen the patients"):
        plan_finetuning(job(dataset, tmp_path / "a", init=str(tmp_path / "leaky")))
    plan = plan_finetuning(job(dataset, tmp_path / "b", init=str(tmp_path / "clean")))
    saved = torch.load(tmp_path / "clean/checkpoint.pt")["best"][
        "backbones.cnn.body.conv_stem.weight"
    ]
    network = plan.start.network(plan.job.full_architecture(), RECIPE)
    assert torch.equal(network.backbones["cnn"].body.conv_stem.weight, saved)


def test_ablation_fills_the_three_tables(dataset, tmp_path):
    recipe = replace(RECIPE, frozen_backbones=True, epochs=1)
    ablate(
        plan_finetuning(AblateJob(dataset=dataset, out=str(tmp_path), preset="tiny", recipe=recipe))
    )
    variants = json.loads((tmp_path / "ablation.json").read_text())["variants"]
    assert list(variants) == list(VARIANTS)
    assert variants["no_vit"]["cost"]["gmacs"] < variants["full"]["cost"]["gmacs"]
    assert (tmp_path / "tables.md").read_text().count("\n| ") == (4 + 2) + (6 + 2) + (4 + 2)


def test_calibration_refuses_few_cases_and_fits_enough(dataset, trained, tmp_path):
    with pytest.raises(UserError, match="at least 29 diseased patients"):
        calibrate(CalibrateJob(dataset=dataset, out=str(tmp_path / "no"), model=str(trained)))
    clinic = write_dataset(tmp_path / "clinic", 70)
    found = calibrate(
        CalibrateJob(dataset=clinic, out=str(tmp_path / "new"), model=str(trained), sensitivity=0.8)
    )
    old, new = read_bundle(trained), read_bundle(tmp_path / "new")
    assert found["labels_refitted"] == ["normal", "diabetic_retinopathy"]
    assert new.weights_sha256 == old.weights_sha256 and new.model_id != old.model_id
    assert new.operating_point.clear_below > 0 == old.operating_point.clear_below
    workloads = [row["workload"] for row in found["sensitivity_against_workload"]]
    assert np.all(np.diff(workloads) >= 0)
