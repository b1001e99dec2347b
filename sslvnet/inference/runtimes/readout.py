"""Everything after the backbones as one graph, which every runtime runs."""

from torch import Tensor

from sslvnet.inference.gradcam import evidence
from sslvnet.inference.novelty import embed, novelty
from sslvnet.inference.uncertainty import sampled_logits
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import Tensors


class Readout:
    def __init__(self, network: SSLVNet, novelty_line: Tensors) -> None:
        self.head, self.branches = network.head, list(network.branches)
        self.line = {name: v.to(self.head.mc_keep.device) for name, v in novelty_line.items()}

    def __call__(self, *maps: Tensor) -> tuple[Tensor, ...]:
        """From each backbone's (B, h, w, C) map to the fields of `Answers`, in order."""
        features = {n: m.permute(0, 3, 1, 2) for n, m in zip(self.branches, maps, strict=True)}
        fused, embeddings = self.head.fuse(features), embed(features)
        strangeness = novelty(self.line, embeddings) if self.line else 0 * embeddings[:, 0]
        return (
            self.head.vote(fused).mean(dim=1),
            sampled_logits(self.head, fused),
            strangeness[:, None],
            evidence(self.head, features),
            embeddings,
        )
