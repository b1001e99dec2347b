"""Fit one network to labels, and score it on held-out images."""

import numpy as np
import torch

from sslvnet.datasets.cache import Shards
from sslvnet.evaluation.metrics import headline
from sslvnet.model.network import SSLVNet
from sslvnet.model.outputs import kind_of
from sslvnet.training import workers
from sslvnet.training.examples import Examples, Sampler
from sslvnet.training.inputs import cached_features
from sslvnet.training.loop import Progress, Trainer
from sslvnet.training.objectives.supervised import Supervised, freeze, weighted_bce
from sslvnet.training.recipe import Recipe
from sslvnet.training.run_folder import RunFolder


class Classifier:
    def __init__(self, network: SSLVNet, recipe: Recipe, examples: Examples) -> None:
        self.examples, head = examples, network.head
        freeze(network, recipe)
        self.inputs: dict[str, Shards] = {"pixels": examples.pixels}
        if recipe.frozen_backbones or recipe.linear_probe:
            self.inputs = {
                n: cached_features(b, examples.pixels) for n, b in network.branches.items()
            }
        train = examples.rows("train")
        collections = 1 if examples.collection is None else examples.collection.max() + 1
        self.objective = Supervised(
            network, recipe, examples.targets[train], examples.outputs, collections
        )
        sampler = Sampler(
            examples,
            self.inputs,
            recipe,
            head.spots is not None,
            head.mc_keep.shape[1],
            head.dropout,
        )
        weights = None if examples.weights is None else examples.weights[train]
        self.trainer = Trainer(self.objective, sampler, train, recipe, recipe.epochs, weights)

    def fit(self, run: RunFolder) -> Progress:
        return self.trainer.fit(run, self.validate)

    def logits(self, objective: Supervised, rows: np.ndarray) -> torch.Tensor:
        """(N, outputs) for `rows`, worked out by all workers together."""
        mine, device, found = workers.my_share(rows), self.trainer.device, []
        for start in range(0, len(mine), 8):
            batch = {
                name: torch.from_numpy(source.stack(mine[start : start + 8])).to(device)
                for name, source in self.inputs.items()
            }
            with torch.no_grad(), self.trainer.autocast():
                found.append(objective.eval().network.head(objective.features(batch)).cpu())
        return torch.cat([part for parts in workers.gather(found) for part in parts])

    def validate(self, objective: Supervised) -> dict[str, float]:
        rows = self.examples.rows("validation")
        logits, targets = self.logits(objective, rows), self.examples.targets[rows]
        loss = weighted_bce(logits, torch.from_numpy(targets), objective.positive_weight.cpu())
        labels = [kind_of(name) == "label" for name in self.examples.outputs]
        figures = headline(targets[:, labels], logits.sigmoid().numpy()[:, labels], 0.5)
        return {"validation_loss": loss.item() / len(rows)} | figures
