"""Supervised training. `plan_finetuning` runs once, then `finetune` on every worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sslvnet.datasets.dataset import Dataset
from sslvnet.datasets.splits import SPLITS
from sslvnet.errors import UserError
from sslvnet.evaluation.calibration import cases_per_label
from sslvnet.model.bundle import holds_bundle, read_bundle
from sslvnet.model.outputs import LABELS
from sslvnet.training import workers
from sslvnet.training.classifier import Classifier, Examples
from sslvnet.training.finish import finish
from sslvnet.training.inputs import decoded, digest, save_split, split_dataset
from sslvnet.training.jobs import AblateJob, FinetuneJob
from sslvnet.training.run_folder import RunFolder
from sslvnet.training.start import Start, read_start


@dataclass(frozen=True)
class FinetunePlan:
    job: FinetuneJob | AblateJob
    run: RunFolder
    dataset: Dataset
    split: np.ndarray
    start: Start

    @property
    def uris(self) -> list[str]:
        return list(self.dataset.uris)

    @contextmanager
    def examples(self) -> Iterator[Examples]:
        size = self.job.full_architecture().image_size
        with decoded(self.run, self.uris, size) as (pixels, readable):
            split = np.where(readable, self.split, "unreadable")
            if "validation" not in split:
                raise UserError(
                    f"No validation image is readable: see {self.run.path('unreadable.json')}."
                )
            yield Examples(pixels, self.dataset.targets, split)


def plan_finetuning(job: FinetuneJob | AblateJob) -> FinetunePlan:
    recipe, run = job.full_recipe(), RunFolder(job.out)
    if recipe.frozen_backbones and recipe.joint_weight:
        raise UserError("The joint loss trains the backbones, so they cannot be frozen.")
    dataset, split = split_dataset(job.dataset, recipe, job.limit)
    if not cases_per_label(dataset.targets[split == "train"]).any():
        raise UserError(
            "No label has both a 1 and a 0 among the training images. An empty cell is unknown."
        )
    start = read_start(job.init, job.full_architecture(), dataset.take(split != "train"))
    data = digest(dataset.hashes, dataset.targets, split)
    run.claim(job.settings() | {"dataset": data, "init": start.fingerprint})
    save_split(run, dataset, split)
    return FinetunePlan(job, run, dataset, split, start)


def finetune(plan: FinetunePlan) -> None:
    recipe = plan.job.full_recipe()
    network = plan.start.network(plan.job.full_architecture(), recipe)
    with plan.examples() as examples:
        progress = Classifier(network, recipe, examples).fit(plan.run)
        if workers.rank() == 0:
            bundle, weights = finish(network, examples, recipe.compact_weights)
            positives = (examples.targets[examples.rows("train")] == 1).sum(axis=0)
            training = {
                "dataset": "ODIR-5K" if plan.dataset.is_odir else "label table",
                "images": {name: len(examples.rows(name)) for name in SPLITS},
                "training_cases": dict(zip(LABELS, positives.tolist(), strict=True)),
                "recipe": asdict(recipe),
                "init": plan.start.fingerprint,
                "history": progress.history,
                "best_epoch": progress.best_epoch,
            }
            seen = plan.dataset.take(plan.split != "test").keys() | set(plan.start.seen)
            replace(bundle, training=training, seen=sorted(seen)).save(
                plan.run.path("model"), weights
            )


def finetuning_summary(plan: FinetunePlan) -> dict[str, Any] | None:
    """None until the run has finished."""
    if not holds_bundle(plan.run.path("model")):
        return None
    bundle = read_bundle(plan.run.path("model"))
    best = bundle.training["best_epoch"]
    point = bundle.operating_point
    return {
        "model": bundle.location,
        "model_id": bundle.model_id,
        "images": bundle.training["images"],
        "missing_images": len(plan.dataset.missing),
        "unreadable_images": len(plan.dataset) - sum(bundle.training["images"].values()),
        "best_epoch": best,
        "validation": bundle.training["history"][best - 1],
        "labels_not_learned": [
            name for name, known in zip(LABELS, point.learned, strict=True) if not known
        ],
        "can_clear_eyes": point.clear_below > 0 and all(point.learned[1:]),
    }
