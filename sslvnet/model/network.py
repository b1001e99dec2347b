"""SSLVNet: two backbones and the head that joins them."""

from typing import cast

from torch import Tensor, nn

from sslvnet.model.architecture import Architecture
from sslvnet.model.backbones import Branch, CnnBranch, VitBranch
from sslvnet.model.head import Features, Head
from sslvnet.model.outputs import LABELS


class SSLVNet(nn.Module):
    def __init__(
        self, architecture: Architecture, outputs: int = len(LABELS), *, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbones = nn.ModuleDict()
        if architecture.cnn:
            self.backbones["cnn"] = CnnBranch(architecture, pretrained)
        if architecture.vit:
            self.backbones["vit"] = VitBranch(architecture, pretrained)
        channels = {name: branch.channels for name, branch in self.branches.items()}
        self.head = Head(architecture, channels, outputs)

    @property
    def branches(self) -> dict[str, Branch]:
        return cast(dict[str, Branch], dict(self.backbones.items()))

    def forward_features(self, pixels: Tensor) -> Features:
        return {name: branch(pixels) for name, branch in self.backbones.items()}

    def forward(self, pixels: Tensor, keep: Tensor | None = None) -> Tensor:
        """(B, H, W, 3) uint8 pixels to (B, outputs) logits."""
        return self.head(self.forward_features(pixels), keep)
