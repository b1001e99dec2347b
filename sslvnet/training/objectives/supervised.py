"""The fine-tuning objective: weighted BCE on what is known, and the recipe's further losses."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sslvnet.model.head import Features
from sslvnet.model.network import SSLVNet
from sslvnet.model.outputs import LABELS, kind_of
from sslvnet.training.objectives.distillation import disagreement, distillation
from sslvnet.training.objectives.self_supervised import SelfSupervised
from sslvnet.training.recipe import Recipe

_SPOT_WEIGHT, _SPOTTED_CELL_WEIGHT = 2.0, 5.0
_BIAS_PACE = 20
"""A collection's bias must travel whole logits in a few hundred steps at the head's rate."""


def known_bce(logits: Tensor, targets: Tensor, positive_weight: Tensor) -> Tensor:
    """Each logit's loss. A NaN target costs nothing."""
    losses = F.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), pos_weight=positive_weight, reduction="none"
    )
    return losses * ~targets.isnan()


def weighted_bce(logits: Tensor, targets: Tensor, positive_weight: Tensor) -> Tensor:
    """The sum over images of each one's mean loss. Both are (B, N)."""
    return known_bce(logits, targets, positive_weight).mean(dim=-1).sum()


class Supervised(nn.Module):
    positive_weight: Tensor
    importance: Tensor

    def __init__(
        self,
        network: SSLVNet,
        recipe: Recipe,
        targets: np.ndarray,
        outputs: tuple[str, ...] = LABELS,
        collections: int = 1,
    ) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        self.joint = SelfSupervised(network, recipe) if recipe.joint_weight else None
        negatives, positives = (np.maximum((targets == v).sum(axis=0), 1) for v in (0, 1))
        weight = (negatives / positives) ** recipe.class_weight_power
        self.register_buffer("positive_weight", torch.tensor(weight).float())
        importance = torch.tensor([recipe.importance(kind_of(name)) for name in outputs])
        self.register_buffer("importance", importance, persistent=False)
        # With a bias for each further collection, a network gains nothing by telling cameras apart.
        self.biases = nn.ParameterList(torch.zeros(len(outputs)) for _ in range(collections - 1))

    def features(self, batch: dict[str, Tensor]) -> Features:
        """From pixels, or from the cached maps of frozen backbones."""
        if "pixels" in batch:
            return self.network.forward_features(batch["pixels"])
        return {name: batch[name].float().permute(0, 3, 1, 2) for name in self.network.backbones}

    def forward(self, batch: dict[str, Tensor], size: int) -> dict[str, Tensor]:
        head, recipe, count = self.network.head, self.recipe, len(batch["targets"])
        inputs = _with_twins(batch) if "twin" in batch else batch
        features = self.features(inputs)
        every = head.vote(head.fuse(features, detach=recipe.part_weight == 1), inputs["keep"])
        votes = biased = every[:count]
        if self.biases:
            biases = F.pad(torch.stack([*self.biases]), (0, 0, 1, 0))
            biased = votes + _BIAS_PACE * biases[batch["collection"], None]
        losses = {
            "labels": self._by_parts(known_bce, biased, batch["targets"], self.positive_weight)
        }
        if "taught" in batch:
            apart = self._by_parts(distillation, votes, batch["taught"], recipe.distil_temperature)
            losses["distillation"] = recipe.distil_weight * apart
        if "twin" in batch:
            apart = disagreement(votes[batch["twinned"]].mean(dim=1), every[count:].mean(dim=1))
            losses["consistency"] = recipe.consistency_weight * self._total(apart)
        if head.spots is not None and "spots" in batch:
            guess = head.spots.cells(features["cnn"][:count])
            weight = guess.new_tensor(_SPOTTED_CELL_WEIGHT)
            losses["spots"] = _SPOT_WEIGHT * weighted_bce(guess, batch["spots"].flatten(1), weight)
        losses = {name: loss / size for name, loss in losses.items()}
        if self.joint is not None:
            ssl = self.joint(batch, size)
            losses |= {name: recipe.joint_weight * loss for name, loss in ssl.items()}
        return losses

    def _by_parts(
        self, loss: Callable[..., Tensor], votes: Tensor, wanted: Tensor, setting: object
    ) -> Tensor:
        """A loss of the mean vote, mixed with the same loss of each part's own vote."""
        share = self.recipe.part_weight
        together = self._total(loss(votes.mean(dim=1), wanted, setting))
        apart = self._total(loss(votes, wanted[:, None].expand_as(votes), setting))
        return (1 - share) * together + share * apart / votes.shape[1]

    def _total(self, losses: Tensor) -> Tensor:
        return (losses * self.importance).mean(dim=-1).sum()


def _with_twins(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The batch's pictures, then the twins, each with its original's dropout."""
    twinned = batch["twinned"]
    return {
        "pixels": torch.cat([batch["pixels"], batch["twin"][twinned]]),
        "keep": torch.cat([batch["keep"], batch["keep"][twinned]]),
    }


def freeze(network: SSLVNet, recipe: Recipe) -> None:
    if recipe.linear_probe:
        network.requires_grad_(False).head.outputs.requires_grad_()
    if recipe.frozen_backbones:
        network.backbones.requires_grad_(False)
    counts = {"cnn": recipe.frozen_cnn_stages, "vit": recipe.frozen_vit_blocks}
    for name, branch in network.branches.items():
        if counts[name]:
            for layer in branch.early_layers(counts[name]):
                layer.requires_grad_(False)
            for embedding in branch.body.parameters(recurse=False):
                embedding.requires_grad_(False)
