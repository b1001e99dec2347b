"""Everything after the backbones: lesion attention, fusion, transformer, graph and outputs."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from sslvnet.model.architecture import GRID, MC_SAMPLES, Architecture
from sslvnet.model.backbones import to_grid
from sslvnet.model.lesion_graph import LesionGraph
from sslvnet.model.spot_counter import SpotCounter

Features = dict[str, Tensor]
"""Each backbone's (B, C, h, w) map, by branch name."""


class Fused(NamedTuple):
    """The last state before any dropout."""

    summaries: dict[str, Tensor]
    """(B, C) for each backbone, the graph and the spot counter."""
    tokens: Tensor | None
    """(B, N, W): the second transformer stage's input."""


class Head(nn.Module):
    """Each part votes through its own linear layer, and the logits are the mean vote.

    Dropout is an input, `keep`, with one row an image. A result therefore depends on neither
    the batch nor the number of workers.
    """

    mc_keep: Tensor

    def __init__(self, architecture: Architecture, channels: dict[str, int], outputs: int) -> None:
        super().__init__()
        width, heads = architecture.width, architecture.heads
        self.dropout = architecture.dropout
        self.gated = next(iter(channels))
        self.attention = self.graph = self.stages = self.spots = None
        if architecture.spot_counter and "cnn" in channels:
            self.spots = SpotCounter(channels["cnn"], outputs)
        if architecture.lesion_attention:
            self.attention = nn.Sequential(
                nn.Linear(channels[self.gated], 32), nn.GELU(), nn.Linear(32, 1), nn.Sigmoid()
            )
        voters = dict(channels)
        if architecture.lesion_graph or architecture.transformer:
            share = width // len(channels)
            self.project = nn.ModuleDict({n: nn.Linear(c, share) for n, c in channels.items()})
            self.position = nn.Parameter(0.02 * torch.randn(GRID * GRID, width))
        if architecture.lesion_graph:
            self.graph = LesionGraph(width, heads)
            voters["graph"] = width
        if architecture.transformer:
            self.stages = nn.ModuleList(Block(width, heads, mlp_ratio=2) for _ in range(2))
            self.norm = nn.LayerNorm(width)
            voters["transformer"] = width
        self.outputs = nn.ModuleDict({n: nn.Linear(c, outputs) for n, c in voters.items()})
        self.keep_widths = {"tokens": width, **voters}
        draws = torch.rand(MC_SAMPLES, sum(self.keep_widths.values()))
        self.register_buffer("mc_keep", draws >= self.dropout)

    def forward(self, features: Features, keep: Tensor | None = None) -> Tensor:
        return self.vote(self.fuse(features), keep).mean(dim=1)

    @staticmethod
    def weigh(attention: Tensor) -> Tensor:
        """(B, h, w, 1) attention, scaled to a mean of about 1."""
        return attention / (attention.mean(dim=(1, 2), keepdim=True) + 1e-3)

    def fuse(self, features: Features, *, detach: bool = False) -> Fused:
        """With `detach`, the graph and the transformer send no gradient to the backbones."""
        maps = {
            name: features[name].permute(0, 2, 3, 1) for name in self.outputs if name in features
        }
        summaries = {name: cells.mean(dim=(1, 2)) for name, cells in maps.items()}
        if self.spots is not None:
            summaries["spots"] = self.spots(features["cnn"])
        if self.attention is None:
            attention = maps[self.gated].norm(dim=-1, keepdim=True)
            attention = attention / (attention.amax(dim=(1, 2), keepdim=True) + 1e-6)
        else:
            attention = self.attention(maps[self.gated]).float()
            maps[self.gated] = maps[self.gated] * self.weigh(attention)
            summaries[self.gated] = maps[self.gated].mean(dim=(1, 2))
        if self.graph is None and self.stages is None:
            return Fused(summaries, None)

        if detach:
            maps, attention = {n: cells.detach() for n, cells in maps.items()}, attention.detach()
        projected = [self.project[name](_cells(cells)) for name, cells in maps.items()]
        tokens = torch.cat(projected, dim=-1) + self.position
        if self.stages is not None:
            tokens = self.stages[0](tokens)
        square = tokens.unflatten(1, (GRID, GRID)).permute(0, 3, 1, 2)
        pooled = F.avg_pool2d(square, 3, 2).flatten(2).transpose(1, 2)
        if self.graph is not None:
            nodes, summaries["graph"] = self.graph(tokens, _cells(attention).squeeze(-1))
            pooled = torch.cat([pooled, nodes], dim=1)
        return Fused(summaries, None if self.stages is None else pooled)

    def vote(self, fused: Fused, keep: Tensor | None = None) -> Tensor:
        """(B, parts, outputs) logits. `keep` is (B, D) booleans, or None for no dropout."""
        scales: dict[str, Tensor | float] = dict.fromkeys(self.keep_widths, 1.0)
        if keep is not None:
            pieces = (keep / (1 - self.dropout)).split(list(self.keep_widths.values()), dim=1)
            scales = dict(zip(self.keep_widths, pieces, strict=True))
        summaries = dict(fused.summaries)
        if self.stages is not None and fused.tokens is not None:
            tokens = (fused.tokens.transpose(0, 1) * scales["tokens"]).transpose(0, 1)
            summaries["transformer"] = self.norm(self.stages[1](tokens)).mean(dim=1)
        votes = [output(summaries[name] * scales[name]) for name, output in self.outputs.items()]
        return torch.stack([vote.float() + summaries.get("spots", 0) for vote in votes], dim=1)


def _cells(grid: Tensor) -> Tensor:
    """(B, h, w, C) to (B, 49, C)."""
    return to_grid(grid.permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)
