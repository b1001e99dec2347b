"""Training on a private Ray."""

import json
import subprocess

import pytest
import torch

from tests.helpers import SSLVNET, running, summary, wait_for, write_dataset


def test_two_workers_give_one_workers_loss_and_gradients(tmp_path):
    """One step on one uneven global batch, with batch normalisation and every kind of loss."""
    dataset, states = write_dataset(tmp_path / "data", 8), []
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
    for workers in (1, 2):
        summary(
            "finetune",
            dataset,
            "--out",
            tmp_path / str(workers),
            "--preset=tiny",
            "--epochs=1",
            "--architecture=spot_counter=true",
            "--architecture=cnn=test_efficientnet",
            "--workers",
            workers,
            *recipe,
        )
        states.append(torch.load(tmp_path / str(workers) / "checkpoint.pt"))
    assert [state["progress"]["step"] for state in states] == [1, 1]

    one, two = (
        {tag: value for tag, value, *_ in state["progress"]["scalars"] if "loss/" in tag}
        for state in states
    )
    assert len(one) == 7 and two == pytest.approx(one, rel=1e-5)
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
