"""Counts microaneurysms and dot haemorrhages, which an average over the whole eye would drown."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sslvnet.model.outputs import NORMAL, RETINOPATHY

_PRIOR, _FLOOR = -4.0, 0.3


class SpotCounter(nn.Module):
    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        self.detect = nn.Linear(channels, 1)
        nn.init.zeros_(self.detect.weight)
        nn.init.constant_(self.detect.bias, _PRIOR)
        meaning = torch.zeros(outputs)
        meaning[NORMAL], meaning[RETINOPATHY] = -0.5, 0.7
        self.meaning = nn.Parameter(meaning)

    def cells(self, features: Tensor) -> Tensor:
        """(B, C, h, w) to (B, h * w) logits that a cell holds a spot."""
        return self.detect(features.permute(0, 2, 3, 1)).flatten(1).float()

    def forward(self, features: Tensor) -> Tensor:
        """(B, outputs): what the count adds to each logit."""
        count = F.softplus(self.cells(features)).sum(dim=1, keepdim=True)
        return (_FLOOR + count).log() * self.meaning

    def shares(self, features: Tensor) -> Tensor:
        """(B, h * w, outputs): each cell's spots, times the gradient of `forward` by them."""
        spots = F.softplus(self.cells(features))
        return (spots / (_FLOOR + spots.sum(dim=1, keepdim=True))).unsqueeze(-1) * self.meaning
