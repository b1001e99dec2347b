"""Run a training job's one loop on Ray Train's workers."""

import logging
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

from sslvnet.cluster.session import cluster_address, connected
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.system.threads import core_count
from sslvnet.training.ablate import ablate, ablation_summary
from sslvnet.training.finetune import finetune, finetuning_summary, plan_finetuning
from sslvnet.training.jobs import AblateJob, FinetuneJob, PretrainJob, TrainingJob
from sslvnet.training.pretrain import plan_pretraining, pretrain, pretraining_summary
from sslvnet.training.run_folder import PROGRESS, RunFolder

_RESTARTS = 5
_STEPS: dict[type, tuple[Any, Any, Any]] = {
    PretrainJob: (plan_pretraining, pretrain, pretraining_summary),
    FinetuneJob: (plan_finetuning, finetune, finetuning_summary),
    AblateJob: (plan_finetuning, ablate, ablation_summary),
}


def train(job: TrainingJob, address: str | None = None) -> dict[str, Any]:
    """Run the job, or what is left of it, and return its summary."""
    make_plan, work, summarise = _STEPS[type(job)]
    plan = make_plan(job)
    if summarise(plan) is None:
        with connected(cluster_address(address)), _progress_bar(plan.run):
            _fit(work, plan, job.workers)
    return dict(summarise(plan))


def _fit(work: Callable[[Any], None], plan: Any, workers: int) -> None:
    import ray
    import ray.train
    from pyarrow.fs import FSSpecHandler, PyFileSystem
    from ray.train.torch import TorchTrainer

    from sslvnet.cluster import resources

    run: RunFolder = plan.run
    resources.require_visible_everywhere([run.path("settings.json"), plan.uris[0]])
    unit = "GPU" if resources.attainable("GPU") else "CPU"
    if workers > resources.attainable(unit):
        raise UserError(
            f"{workers} workers need as many {unit}s; the cluster has {resources.attainable(unit)}."
        )
    shapes = [
        node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get(unit)
    ]
    cores = _cores_each(shapes, workers, unit)
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    remote = not storage.is_local(run.location)
    trainer = TorchTrainer(
        train_sslvnet,
        train_loop_config={"work": work, "plan": ray.put(plan), "cores": cores},
        torch_config=_backend(shapes, unit),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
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
        ),
    )
    run.write_json("error.json", None)
    trainer.fit()
    if problem := run.read_json("error.json"):
        raise UserError(problem)


def _cores_each(shapes: list[dict[str, float]], workers: int, unit: str) -> int:
    """The most cores a worker can have while all the workers still fit."""
    if unit == "GPU":
        return min((int(shape.get("CPU", 0) // shape["GPU"]) for shape in shapes), default=1)
    sizes = [int(shape["CPU"]) for shape in shapes]
    fitting = (
        n
        for n in range(max(sizes, default=1), 0, -1)
        if sum(size // n for size in sizes) >= workers
    )
    return next(fitting, 1)


def _backend(shapes: list[dict[str, float]], unit: str) -> Any:
    """NCCL on real GPUs, which Ray tags with their type; Gloo on CPUs and declared-only GPUs."""
    from ray.train.torch import TorchConfig

    real = not shapes or any(
        key.startswith("accelerator_type:") for shape in shapes for key in shape
    )
    return TorchConfig(backend="nccl" if unit == "GPU" and real else "gloo")


def train_sslvnet(config: dict[str, Any]) -> None:
    import cv2
    import ray
    import torch

    torch.set_num_threads(max(min(config["cores"], core_count()), 1))
    cv2.setNumThreads(1)
    plan = ray.get(config["plan"])
    try:
        config["work"](plan)
    # Restarting the workers would only repeat it.
    except UserError as error:
        plan.run.write_json("error.json", str(error))


@contextmanager
def _progress_bar(run: RunFolder) -> Iterator[None]:
    done = threading.Event()

    def follow() -> None:
        bar = None
        while not done.wait(1 if sys.stderr.isatty() else 10):
            with suppress(OSError):
                now = run.read_json(PROGRESS)
                if bar is None or bar.desc != now["stage"]:
                    bar = tqdm(
                        desc=now["stage"], total=now["steps"], initial=now["step"], unit=" steps"
                    )
                bar.set_postfix(loss=f"{now['loss']:.4f}", refresh=False)
                bar.update(now["step"] - bar.n)

    print(f"Training in {run.location}", file=sys.stderr)
    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
