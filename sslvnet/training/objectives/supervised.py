"""The fine-tuning objective: weighted BCE on the labels that are known."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sslvnet.model.head import Features
from sslvnet.model.network import SSLVNet
from sslvnet.training.objectives.self_supervised import SelfSupervised
from sslvnet.training.recipe import Recipe

_SPOT_WEIGHT, _SPOTTED_CELL_WEIGHT = 2.0, 5.0


def weighted_bce(logits: Tensor, targets: Tensor, positive_weight: Tensor) -> Tensor:
    """The sum over images of each one's mean loss. Both are (B, N); a NaN target adds nothing."""
    losses = F.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), pos_weight=positive_weight, reduction="none"
    )
    return (losses * ~targets.isnan()).mean(dim=-1).sum()


class Supervised(nn.Module):
    positive_weight: Tensor

    def __init__(self, network: SSLVNet, recipe: Recipe, targets: np.ndarray) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        self.joint = SelfSupervised(network, recipe) if recipe.joint_weight else None
        ratio = np.maximum((targets == 0).sum(axis=0), 1) / np.maximum(
            (targets == 1).sum(axis=0), 1
        )
        self.register_buffer(
            "positive_weight", torch.tensor(ratio**recipe.class_weight_power).float()
        )

    def features(self, batch: dict[str, Tensor]) -> Features:
        """From pixels, or from the cached maps of frozen backbones."""
        if "pixels" in batch:
            return self.network.forward_features(batch["pixels"])
        return {name: batch[name].float().permute(0, 3, 1, 2) for name in self.network.backbones}

    def forward(self, batch: dict[str, Tensor], size: int) -> dict[str, Tensor]:
        head, share = self.network.head, self.recipe.part_weight
        features = self.features(batch)
        votes = head.vote(head.fuse(features, detach=share == 1), batch["keep"])
        targets = batch["targets"]
        together = weighted_bce(votes.mean(dim=1), targets, self.positive_weight)
        apart = weighted_bce(votes, targets[:, None].expand_as(votes), self.positive_weight)
        losses = {"labels": ((1 - share) * together + share * apart / votes.shape[1]) / size}
        if head.spots is not None and "spots" in batch:
            guess = head.spots.cells(features["cnn"])
            weight = guess.new_tensor(_SPOTTED_CELL_WEIGHT)
            missed = weighted_bce(guess, batch["spots"].flatten(1), weight)
            losses["spots"] = _SPOT_WEIGHT * missed / size
        if self.joint is not None:
            ssl = self.joint(batch, size)
            losses |= {name: self.recipe.joint_weight * loss for name, loss in ssl.items()}
        return losses


def freeze(network: SSLVNet, recipe: Recipe) -> None:
    if recipe.frozen_backbones:
        network.backbones.requires_grad_(False)
    counts = {"cnn": recipe.frozen_cnn_stages, "vit": recipe.frozen_vit_blocks}
    for name, branch in network.branches.items():
        if counts[name]:
            for layer in branch.early_layers(counts[name]):
                layer.requires_grad_(False)
            for embedding in branch.body.parameters(recurse=False):
                embedding.requires_grad_(False)
