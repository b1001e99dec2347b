"""Training on a private Ray."""

import json
import subprocess

import pytest
import torch

from sslvnet.cli.commands.jobs import job_of
from sslvnet.cli.parser import build_parser
from sslvnet.training.batch_norm import synchronise
from sslvnet.training.finetune import finetune, plan_finetuning
from sslvnet.training.loop import Trainer
from tests.helpers import SSLVNET, running, summary, wait_for, write_dataset


def test_two_workers_give_one_workers_loss_and_gradients(tmp_path, monkeypatch):
    """One step on one uneven global batch, with batch normalisation and every kind of loss."""
    dataset = write_dataset(tmp_path / "data", 8)
    recipe = [
        f"--recipe={setting}"
        for setting in (
            "batch_size=11",
            "joint_weight=1",
            "consistency_weight=1",
            "ssl_backbones=both",
            "mixed_precision=false",
        )
    ]
    network = ["--architecture=spot_counter=true", "--architecture=cnn=test_efficientnet"]
    command = ["finetune", dataset, "--preset=tiny", "--epochs=1", *network, *recipe, "--out"]
    summary(*command, tmp_path / "2", "--workers=2")

    # torch's own layer sums in fp32, which alone moves this gradient by 1%. So one worker gets
    # ours too, and test_batch_norm.py holds ours to torch's in fp64.
    def alone(objective, *arguments):
        synchronise(objective)
        return Trainer(objective, *arguments)

    monkeypatch.setattr("sslvnet.training.classifier.Trainer", alone)
    monkeypatch.setattr("torch.distributed.all_reduce", lambda total: None)
    finetune(plan_finetuning(job_of(build_parser().parse_args([*command, str(tmp_path / "1")]))))
    states = [torch.load(tmp_path / run / "checkpoint.pt") for run in "12"]
    assert [state["progress"]["step"] for state in states] == [1, 1]

    one, two = (
        {tag: value for tag, value, *_ in state["progress"]["scalars"] if "loss/" in tag}
        for state in states
    )
    assert len(one) == 7 and two == pytest.approx(one, rel=1e-5, abs=1e-7)
    # After one step, Adam's first moment is a tenth of the gradient.
    one, two = (
        torch.cat([s["exp_avg"].flatten() for s in state["optimiser"]["state"].values()])
        for state in states
    )
    assert one.norm() > 0.01 and (one - two).norm() < 1e-3 * one.norm()
    one, two = (
        state["objective"]["network.backbones.cnn.body.bn1.running_var"] for state in states
    )
    torch.testing.assert_close(one, two, rtol=1e-4, atol=0)

    (reported,) = (tmp_path / "2/ray").rglob("checkpoint.json")
    assert json.loads(reported.read_text()) == {
        "checkpoint": str(tmp_path / "2/checkpoint.pt"),
        "step": 1,
    }
    (snapshot,) = (tmp_path / "2/ray").rglob("checkpoint_manager_snapshot.json")
    assert "epoch/macro_auc" in snapshot.read_text()


def test_a_killed_run_resumes_and_finishes(tmp_path):
    dataset, out = write_dataset(tmp_path / "data", 16), tmp_path / "run"
    arguments = [
        "finetune",
        dataset,
        "--out",
        out,
        "--preset=tiny",
        "--epochs=12",
        "--recipe=patience=12",
    ]
    with running([*SSLVNET, *arguments], stderr=subprocess.DEVNULL):
        wait_for((out / "history.json").exists)
    before = torch.load(out / "checkpoint.pt")["progress"]["scalars"]
    assert len(json.loads((out / "history.json").read_text())) < 12
    assert summary(*arguments)["model"] == str(out / "model")
    after = torch.load(out / "checkpoint.pt")["progress"]
    assert len(after["history"]) == 12 and after["scalars"][: len(before)] == before
