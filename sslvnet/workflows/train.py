"""Run a training job: plan it here, work on Ray Train's workers, and summarise the result."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

from sslvnet.cluster.session import cluster_address, connected
from sslvnet.training.ablate import ablate, ablation_summary
from sslvnet.training.finetune import finetune, finetuning_summary, plan_finetuning
from sslvnet.training.jobs import AblateJob, FinetuneJob, PretrainJob, TrainingJob
from sslvnet.training.pretrain import plan_pretraining, pretrain, pretraining_summary
from sslvnet.training.run_folder import PROGRESS, RunFolder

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
            # Only now: `connected` sets what Ray reads as it is imported.
            from sslvnet.cluster.train import run_on_workers

            run_on_workers(work, plan)
    return dict(summarise(plan))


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
