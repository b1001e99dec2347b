"""Self-supervised pretraining. `plan_pretraining` runs once, then `pretrain` on every worker."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from sslvnet.datasets.cache import PixelCache
from sslvnet.datasets.dataset import hash_files, odir_key
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.listing import list_files
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import pack
from sslvnet.training import workers
from sslvnet.training.inputs import decoded, digest, split_dataset
from sslvnet.training.jobs import PretrainJob, TrainingJob
from sslvnet.training.loop import Progress, Trainer
from sslvnet.training.objectives.self_supervised import SelfSupervised, ssl_sample, task_weights
from sslvnet.training.recipe import Recipe
from sslvnet.training.run_folder import RunFolder

BACKBONES, SUMMARY = "backbones.safetensors", "pretrained.json"


@dataclass(frozen=True)
class PretrainPlan:
    job: PretrainJob
    run: RunFolder
    uris: list[str]
    seen: list[str]


def plan_pretraining(job: PretrainJob) -> PretrainPlan:
    recipe, run = job.full_recipe(), RunFolder(job.out)
    if not task_weights(recipe):
        raise UserError("Every self-supervised objective has a weight of zero.")
    held_out: set[str] = set()
    if job.hold_out:
        dataset, split = split_dataset(job.hold_out, recipe)
        held_out = dataset.take(split != "train").keys()
    pages = list_files(storage.resolve(job.images), run.location)
    listed = sorted(entry.uri for page in pages for entry in page if entry.size > 0)
    keys = {
        uri: {hashed, odir_key(uri)} for uri, hashed in zip(listed, hash_files(listed), strict=True)
    }
    uris = [uri for uri in listed if held_out.isdisjoint(keys[uri])]
    if job.limit:
        uris = sorted(np.random.default_rng(recipe.seed).permutation(uris)[: job.limit].tolist())
    if len(uris) < 2:
        raise UserError(f"{job.images} holds too few files to pretrain on.")
    seen = sorted({key for uri in uris for key in keys[uri] if key})
    run.claim(job.settings() | {"images": digest(uris, seen)})
    return PretrainPlan(job, run, uris, seen)


def pretrain(plan: PretrainPlan) -> None:
    architecture, run = plan.job.full_architecture(), plan.run
    with decoded(run, plan.uris, architecture.image_size) as (pixels, readable):
        weights, progress = fit_backbones(plan.job, run, pixels, np.flatnonzero(readable))
        if workers.rank() == 0:
            storage.write(run.path(BACKBONES), weights)
            summary = {"images": int(readable.sum()), "history": progress.history}
            run.write_json(
                SUMMARY, summary | {"architecture": asdict(architecture), "seen": plan.seen}
            )


def fit_backbones(
    job: TrainingJob, run: RunFolder, pixels: PixelCache, rows: np.ndarray
) -> tuple[bytes, Progress]:
    recipe = job.full_recipe()
    torch.manual_seed(recipe.seed)
    objective = SelfSupervised(
        SSLVNet(job.full_architecture(), pretrained=recipe.pretrained), recipe
    )
    trainer = Trainer(
        objective,
        partial(_sample, pixels, recipe),
        rows,
        recipe,
        recipe.ssl_epochs,
    )
    progress = trainer.fit(run)
    return pack(objective.backbones.state_dict(prefix="backbones.")), progress


def _sample(
    pixels: PixelCache, recipe: Recipe, index: int, _: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    return ssl_sample(pixels[index], rng, recipe)


def pretraining_summary(plan: PretrainPlan) -> dict[str, Any] | None:
    """None until the run has finished."""
    if not plan.run.has(SUMMARY):
        return None
    summary = plan.run.read_json(SUMMARY)
    return {"run": plan.run.location, "images": summary["images"], **summary["history"][-1]}
