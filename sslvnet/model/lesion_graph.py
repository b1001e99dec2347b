"""Graph attention between the cells most likely to hold a lesion."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv

from sslvnet.model.architecture import GRID, LESION_NODES


class LesionGraph(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attend = GATConv(
            width, width // heads, heads, edge_dim=2, add_self_loops=False, residual=True
        )

    def forward(self, tokens: Tensor, attention: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens (B, 49, W) and their attention (B, 49) to nodes (B, 8, W) and a summary (B, W)."""
        batch, _, width = tokens.shape
        strength, cells = attention.topk(LESION_NODES + 1, dim=1)
        # Measured from the first cell left out, a node fades to nothing as it loses its place,
        # so rounding cannot flip a result. The scale also carries the gradient that top-k lacks.
        lead = strength[:, :-1] - strength[:, -1:]
        scale = (lead / (lead[:, :1] + 0.05)).unsqueeze(-1)
        cells = cells[:, :-1]
        nodes = tokens.gather(1, cells.unsqueeze(-1).expand(-1, -1, width)) * scale

        index = torch.arange(batch * LESION_NODES, device=tokens.device).view(batch, LESION_NODES)
        source = index.repeat_interleave(LESION_NODES, dim=1).flatten()
        target = index.repeat(1, LESION_NODES).flatten()
        position = torch.stack([cells // GRID, cells % GRID], dim=-1).flatten(0, 1) / GRID
        # Scatter kernels need one dtype throughout.
        with torch.autocast(tokens.device.type, enabled=False):
            edges, offsets = torch.stack([source, target]), position[source] - position[target]
            related = self.attend(nodes.flatten(0, 1).float(), edges, offsets)
        nodes = related.relu().view(batch, LESION_NODES, width) * scale
        return nodes, nodes.mean(dim=1)
