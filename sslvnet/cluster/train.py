"""Run a training job's one loop on Ray Train's workers."""

import json
import logging
import os
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import ray
import ray.train
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.torch import TorchConfig, TorchTrainer

from sslvnet.cluster import capacity, resources
from sslvnet.errors import Outage, UserError, describe
from sslvnet.io import storage
from sslvnet.system.hardware import held_gpu
from sslvnet.system.threads import core_count
from sslvnet.training import workers
from sslvnet.training.run_folder import CHECKPOINT, RunFolder

_RESTARTS = 5
_LOSSES = (Outage, OSError, ray.exceptions.RayActorError)
_ERROR = "error.json"


def run_on_workers(work: Callable[[Any], None], plan: Any) -> None:
    run: RunFolder = plan.run
    count = plan.job.workers
    unit = capacity.await_workers(plan.job.device, count, plan.job.wait)
    resources.require_visible_everywhere([run.path("settings.json"), plan.uris[0]])
    shapes = [
        node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get(unit)
    ]
    cores = _cores_each(shapes, count, unit)
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    remote = not storage.is_local(run.location)
    trainer = TorchTrainer(
        train_sslvnet,
        train_loop_config={"work": work, "plan": ray.put(plan), "cores": cores, "unit": unit},
        torch_config=_backend(shapes, unit),
        scaling_config=ray.train.ScalingConfig(
            num_workers=count,
            use_gpu=unit == "GPU",
            resources_per_worker={"CPU": cores} | ({"GPU": 1} if unit == "GPU" else {}),
        ),
        run_config=ray.train.RunConfig(
            # The loop resumes from its own checkpoint. A fresh name stops Ray resuming by accident.
            name=f"{work.__name__}-{uuid.uuid4().hex[:8]}",
            storage_path=run.path("ray").split("://")[-1],
            storage_filesystem=PyFileSystem(FSSpecHandler(storage.filesystem(run.location)))
            if remote
            else None,
            failure_config=ray.train.FailureConfig(max_failures=_RESTARTS),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
        ),
    )
    run.write_json(_ERROR, None)
    try:
        trainer.fit()
    except ray.train.WorkerGroupError as error:
        failures = list(error.worker_failures.values())
        if lost := next((f for f in failures if isinstance(f, _LOSSES)), None):
            cause = describe(lost).splitlines()[0]
            raise Outage(f"Training stopped after {_RESTARTS} restarts: {cause}") from error
        raise
    if problem := run.read_json(_ERROR):
        raise UserError(problem)


def _cores_each(shapes: list[dict[str, float]], count: int, unit: str) -> int:
    """The most cores a worker can have while all the workers still fit."""
    if unit == "GPU":
        return min((int(shape.get("CPU", 0) // shape["GPU"]) for shape in shapes), default=1)
    sizes = [int(shape["CPU"]) for shape in shapes]
    fitting = (
        n for n in range(max(sizes, default=1), 0, -1) if sum(size // n for size in sizes) >= count
    )
    return next(fitting, 1)


def _backend(shapes: list[dict[str, float]], unit: str) -> TorchConfig:
    """NCCL on real GPUs, which Ray tags with their type; Gloo on CPUs and declared-only GPUs."""
    real = any(key.startswith("accelerator_type:") for shape in shapes for key in shape)
    return TorchConfig(backend="nccl" if unit == "GPU" and real else "gloo")


def train_sslvnet(config: dict[str, Any]) -> None:
    torch.set_num_threads(max(min(config["cores"], core_count()), 1))
    cv2.setNumThreads(1)
    plan = ray.get(config["plan"])
    plan.run.listener = _report
    if config["unit"] == "GPU":
        held_gpu()
    else:
        # Ray shows a worker without a GPU every GPU of its node.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        config["work"](plan)
    # It may strike one worker alone, and may pass, so Ray must restart them all.
    except Outage:
        raise
    # Restarting the workers would only repeat it.
    except UserError as error:
        plan.run.write_json(_ERROR, str(error))


def _report(figures: dict[str, float], folder: str) -> None:
    """Ray's checkpoint points to the run's own, so that a large one is not stored twice."""
    with tempfile.TemporaryDirectory() as scratch:
        pointer = {"checkpoint": storage.join(folder, CHECKPOINT), "step": figures["step"]}
        Path(scratch, "checkpoint.json").write_text(json.dumps(pointer))
        checkpoint = ray.train.Checkpoint.from_directory(scratch)
        ray.train.report(figures, checkpoint if workers.rank() == 0 else None)
