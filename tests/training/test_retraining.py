"""Runs that build on other runs or on further collections."""

import hashlib
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sslvnet.errors import UserError
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import REFERENCE
from sslvnet.model.bundle import read_bundle
from sslvnet.model.outputs import LABELS, RIGHT_EYE
from sslvnet.model.weights import pack, unpack
from sslvnet.training.classifier import Classifier
from sslvnet.training.examples import Examples, Sampler
from sslvnet.training.finetune import finetune, plan_finetuning
from sslvnet.training.jobs import Collection, FinetuneJob
from sslvnet.training.objectives.distillation import distillation
from sslvnet.training.recipe import RECIPES
from sslvnet.training.steps import Steps
from tests.helpers import write_dataset

RECIPE = RECIPES["tiny"]


def job(dataset, out, **settings):
    return FinetuneJob(dataset=str(dataset), out=str(out), preset="tiny", **settings)


def sides(run):
    table = pd.read_csv(run / "split.csv", dtype=str)
    return dict(zip(table.patient_id, table.split, strict=True))


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    return Path(write_dataset(tmp_path_factory.mktemp("grown"), 36))


@pytest.mark.parametrize(
    ("setting", "inside"), [("init", ""), ("init", "model"), ("keep_split", "")]
)
def test_patients_keep_their_side_as_the_data_grows(grown, trained, tmp_path, setting, inside):
    plan_finetuning(job(grown, tmp_path, **{setting: str(trained / inside)}))
    before, after = sides(trained), sides(tmp_path)
    assert after.items() > before.items()
    assert {after[patient] for patient in after.keys() - before} == {"train", "validation", "test"}


def test_a_patient_with_only_new_photographs_keeps_their_side(grown, trained, tmp_path):
    table = pd.read_csv(grown, dtype=str)[48:]
    table["patient_id"] = [f"{number:04d}" for number in range(24)]
    table.to_csv(renamed := grown.with_name("renamed.csv"), index=False)
    plan_finetuning(job(renamed, tmp_path, init=str(trained)))
    assert sides(tmp_path) == sides(trained)


def test_a_further_collection_trains_with_its_weight_and_bias(dataset, grown, tmp_path):
    """Its retinopathy column is always 1, and it repeats the first collection's patients."""
    table = pd.read_csv(grown, dtype=str).drop(columns="normal").assign(diabetic_retinopathy=1)
    table.to_csv(other := grown.with_name("other.csv"), index=False)
    plan = plan_finetuning(
        job(dataset, tmp_path, collections=(Collection(dataset=str(other), weight=0.5),))
    )
    held_out, (kept, _) = plan.dataset.take(plan.split != "train"), plan.collections[0]
    assert len(kept) == 72 - len(held_out) and kept.keys().isdisjoint(held_out.keys())
    finetune(plan)
    state = torch.load(tmp_path / "checkpoint.pt")
    assert state["progress"]["step"] == 2 * ((48 - len(held_out) + len(kept) // 2) // 8)
    bias = state["objective"]["biases.0"]
    assert bias[1] > 0 and not bias[2:].any()
    assert kept.keys() <= set(read_bundle(tmp_path).seen)


@given(st.lists(st.sampled_from([0.25, 0.4, 1, 2.5]), min_size=1, max_size=30))
def test_each_image_is_drawn_as_often_as_its_weight(weights):
    steps = Steps(None, np.arange(len(weights)), np.array(weights), 2, 0, 0, 1)
    epochs = [steps.draws(epoch) for epoch in range(200)]
    assert all(len(np.unique(d, axis=0)) == len(d) >= 2 * steps.per_epoch for d in epochs)
    drawn = np.bincount(np.concatenate(epochs)[:, 0], minlength=len(weights))
    np.testing.assert_allclose(drawn / 200, weights, atol=0.12)


def test_distillation_is_the_divergence_of_softened_answers():
    student, teacher = torch.tensor([1.0, -2.0, 3.0]), torch.tensor([-1.0, -2.0, torch.nan])
    naive = torch.distributions.kl_divergence(
        *(torch.distributions.Bernoulli(logits=z[:2] / 2) for z in (teacher, student))
    )
    torch.testing.assert_close(
        distillation(student, teacher, 2), torch.tensor([4 * naive[0], 0, 0])
    )


def test_a_student_learns_from_its_teacher_where_labels_are_unknown(dataset, trained, tmp_path):
    """The teacher is bent to believe in glaucoma, which no image is labelled for."""
    bundle = read_bundle(trained)
    tensors = unpack(bundle.read_weights())
    for name in filter(re.compile(r"head\.outputs\.\w+\.bias").match, tensors):
        tensors[name][2] += 3
    weights = pack(tensors)
    teacher = replace(
        bundle,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        operating_point=bundle.operating_point.with_output("glaucoma", learned=True),
    ).save(tmp_path / "teacher", weights)
    plan = plan_finetuning(job(dataset, tmp_path / "run", teachers=(teacher.location,), epochs=3))
    with plan.examples() as examples:
        train, test = examples.rows("train"), examples.rows("test")
        pixels, reference = examples.pixels.stack(train), Predictor(teacher, mode=REFERENCE)
        logits = sum(reference.outputs(view).logits for view in (pixels, pixels[:, :, ::-1])) / 2
        np.testing.assert_allclose(examples.taught[train, :3], logits[:, :3], atol=0.02)
        assert np.isnan(examples.taught[test]).all() and np.isnan(examples.taught[:, 3:]).all()

        network = plan.start.network(plan.job.full_architecture(), RECIPE)
        student = Classifier(network, plan.job.full_recipe(), examples)
        student.trainer.fit(plan.run)
        answers = student.logits(student.objective, test)
    assert answers[:, 2].min() > 1 > answers[:, 3:].max()


def test_a_mirrored_view_is_the_other_eye():
    pixels, outputs = np.full((1, 224, 224, 3), 40, np.uint8), (*LABELS, RIGHT_EYE)
    pixels[0, 90:134, 170:200] = 250
    examples = Examples(
        pixels, np.ones((1, 9)), np.array(["train"]), outputs, taught=np.ones((1, 9))
    )
    sampler, seen = Sampler(examples, {"pixels": pixels}, RECIPE, False, 1, 0), set()
    for seed in range(20):
        sample = sampler(0, 0, np.random.default_rng(seed))
        on_right = sample["pixels"].sum(axis=(0, 2)).argmax() > 112
        assert sample["targets"][8] == (sample["taught"][8] > 0) == on_right
        seen.add(on_right)
    assert len(seen) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:5000],
        lambda data: b"",
        lambda data: data[:9000] + b"?" * 99 + data[9099:],
    ],
)
def test_a_damaged_checkpoint_is_named_before_any_worker_starts(dataset, trained, tmp_path, damage):
    run = shutil.copytree(trained, tmp_path / "run", ignore=shutil.ignore_patterns("model"))
    (run / "checkpoint.pt").write_bytes(damage((run / "checkpoint.pt").read_bytes()))
    with pytest.raises(UserError, match=r"checkpoint\.pt is cut short or damaged\. Restore it"):
        plan_finetuning(job(dataset, run, epochs=8))


def test_the_result_can_be_mixed_with_its_start(grown, trained, tmp_path):
    def weights(run):
        return unpack(read_bundle(run).read_weights())

    for name, share in (("plain", 0), ("mixed", 0.25)):
        recipe = replace(RECIPE, epochs=1, init_share=share)
        finetune(plan_finetuning(job(grown, tmp_path / name, init=str(trained), recipe=recipe)))
    start, plain, mixed = map(weights, (trained, tmp_path / "plain", tmp_path / "mixed"))
    for name in ("backbones.cnn.body.conv_stem.weight", "head.outputs.cnn.weight"):
        assert (plain[name] - start[name]).abs().max() > 1e-3
        assert torch.allclose(mixed[name], 0.75 * plain[name] + 0.25 * start[name], atol=1e-6)
    told = read_bundle(tmp_path / "mixed").training
    assert told["validation"]["validation_loss"] != told["history"][0]["validation_loss"]
    with pytest.raises(UserError, match="init_share needs"):
        plan_finetuning(job(grown, tmp_path / "afresh", recipe=recipe))
