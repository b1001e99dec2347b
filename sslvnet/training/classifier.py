"""Fit one network to labels, and score it on held-out images."""

from dataclasses import dataclass

import numpy as np
import torch

from sslvnet.datasets.cache import PixelCache, Shards
from sslvnet.evaluation.metrics import headline
from sslvnet.imaging.augment import augment
from sslvnet.model.network import SSLVNet
from sslvnet.system.hardware import default_device
from sslvnet.training import workers
from sslvnet.training.inputs import cached_features
from sslvnet.training.loop import Progress, Trainer
from sslvnet.training.objectives.painting import painted_sample
from sslvnet.training.objectives.self_supervised import ssl_sample
from sslvnet.training.objectives.supervised import Supervised, freeze, weighted_bce
from sslvnet.training.recipe import Recipe
from sslvnet.training.run_folder import RunFolder


@dataclass(frozen=True)
class Examples:
    pixels: PixelCache
    targets: np.ndarray
    split: np.ndarray

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == split)


class Classifier:
    def __init__(self, network: SSLVNet, recipe: Recipe, examples: Examples) -> None:
        self.recipe, self.examples, self.head = recipe, examples, network.head
        freeze(network, recipe)
        self.inputs: dict[str, Shards] = {"pixels": examples.pixels}
        if recipe.frozen_backbones:
            self.inputs = {
                n: cached_features(b, examples.pixels) for n, b in network.branches.items()
            }
        train = examples.rows("train")
        self.objective = Supervised(network, recipe, examples.targets[train])
        self.trainer = Trainer(self.objective, self._sample, train, recipe, recipe.epochs)

    def fit(self, run: RunFolder) -> Progress:
        return self.trainer.fit(run, self._validate)

    def logits(self, objective: Supervised, rows: np.ndarray) -> torch.Tensor:
        """(N, 8) for `rows`, worked out by all workers together."""
        mine, device, found = workers.my_share(rows), default_device(), []
        for start in range(0, len(mine), 8):
            batch = {
                name: torch.from_numpy(np.stack([source[i] for i in mine[start : start + 8]])).to(
                    device
                )
                for name, source in self.inputs.items()
            }
            with torch.no_grad(), self.trainer.autocast():
                found.append(objective.eval().network.head(objective.features(batch)).cpu())
        return torch.cat([part for parts in workers.gather(found) for part in parts])

    def _sample(self, index: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        sample = {name: source[index] for name, source in self.inputs.items()}
        if self.recipe.augment and "pixels" in sample:
            calm = self.recipe.strong_epochs
            strong = calm is None or len(self.trainer.progress.history) < calm
            sample["pixels"] = augment(sample["pixels"], rng, strength=1.0 if strong else 0.4)
        sample["targets"] = self.examples.targets[index]
        if self.head.spots is not None and "pixels" in sample:
            sample |= painted_sample(sample["pixels"], sample["targets"], rng)
        if self.recipe.joint_weight:
            sample |= ssl_sample(self.examples.pixels[index], rng, self.recipe)
        keep = rng.random(self.head.mc_keep.shape[1]) >= self.head.dropout
        return sample | {"keep": keep}

    def _validate(self, objective: Supervised) -> dict[str, float]:
        rows = self.examples.rows("validation")
        logits, targets = self.logits(objective, rows), self.examples.targets[rows]
        loss = weighted_bce(logits, torch.from_numpy(targets), objective.positive_weight.cpu())
        figures = headline(targets, logits.sigmoid().numpy(), 0.5)
        return {"validation_loss": loss.item() / len(rows)} | figures
