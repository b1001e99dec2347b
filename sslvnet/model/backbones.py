"""The two timm backbones. Each takes (B, H, W, 3) uint8 pixels and normalises them itself."""

from functools import cache
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn

from sslvnet.model.architecture import GRID, Architecture


class Branch(nn.Module):
    """Returns a (B, channels, h, w) feature map."""

    mean: Tensor
    std: Tensor

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body
        self.channels: int = body.num_features
        for name in ("mean", "std"):
            levels = 255 * torch.tensor(body.pretrained_cfg[name], device="cpu")
            self.register_buffer(name, levels.view(1, 3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.encode(self.normalise(pixels))

    def normalise(self, pixels: Tensor) -> Tensor:
        """Always run in fp32: rounding the input costs more accuracy than any later layer."""
        raise NotImplementedError

    def encode(self, image: Tensor) -> Tensor:
        raise NotImplementedError

    def early_layers(self, stages: int) -> list[nn.Module]:
        """The layers before the blocks, and the first `stages` of those."""
        children = list(self.body.children())
        return [*children[: children.index(self.body.blocks)], *self.body.blocks[:stages]]


class CnnBranch(Branch):
    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        assert architecture.cnn
        options: dict[str, Any] = (
            {"se_layer": _SqueezeExcite} if "efficientnet" in architecture.cnn else {}
        )
        super().__init__(
            timm.create_model(architecture.cnn, pretrained=pretrained, num_classes=0, **options)
        )
        self.local_contrast = architecture.local_contrast

    def normalise(self, pixels: Tensor) -> Tensor:
        image = pixels.permute(0, 3, 1, 2).float()
        return ((_local_contrast(image) if self.local_contrast else image) - self.mean) / self.std

    def encode(self, image: Tensor) -> Tensor:
        return self.body.forward_features(image)


class VitBranch(Branch):
    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        assert architecture.vit
        self.size = architecture.vit_size
        body: Any = timm.create_model(
            architecture.vit, pretrained=pretrained, num_classes=0, img_size=self.size
        )
        body.blocks = body.blocks[: architecture.vit_depth]
        super().__init__(body)

    def normalise(self, pixels: Tensor) -> Tensor:
        image = _block_means(pixels, max(int(pixels.shape[1]) // self.size, 1))
        if image.shape[-1] != self.size:
            image = F.interpolate(image, self.size, mode="bilinear")
        return (image - self.mean) / self.std

    def encode(self, image: Tensor) -> Tensor:
        tokens = self.body.forward_features(image)
        grid = tokens[:, self.body.num_prefix_tokens :].unflatten(
            1, self.body.patch_embed.grid_size
        )
        return to_grid(grid.permute(0, 3, 1, 2))


def to_grid(features: Tensor) -> Tensor:
    """(B, C, h, w) averaged down to (B, C, 7, 7)."""
    side = int(features.shape[-1])
    if side % GRID:
        return F.adaptive_avg_pool2d(features, GRID)
    return features if side == GRID else F.avg_pool2d(features, side // GRID)


def _block_means(pixels: Tensor, block: int) -> Tensor:
    """(B, H, W, 3) to (B, 3, H / block, W / block). OpenVINO's pooling pads 3 channels to 16."""
    side = int(pixels.shape[1]) // block
    blocks = pixels[:, : side * block, : side * block].reshape(-1, side, block, side, block, 3)
    return blocks.permute(0, 2, 4, 5, 1, 3).flatten(1, 2).float().mean(dim=1)


def _local_contrast(image: Tensor) -> Tensor:
    """The retina at a standard brightness, with its shading damped and its detail amplified."""
    inside = (image.amax(dim=1, keepdim=True) > 0).float()
    shrink, smooth = _surround_matrices(int(image.shape[-1]), image.device)
    with torch.autocast(image.device.type, enabled=False):
        colour, weight = (shrink @ (planes @ shrink.T) for planes in (image, inside))
        brightness = colour.mean((1, 2, 3), keepdim=True) / (
            weight.mean((2, 3), keepdim=True) + 1e-3
        )
        for _ in range(2):
            colour, weight = F.avg_pool2d(colour, 5, 1, 2), F.avg_pool2d(weight, 5, 1, 2)
        surroundings = smooth @ (colour / (weight + 1e-3)) @ smooth.T
    even = (4 * image - 3.5 * surroundings) * (110 / (brightness + 20)) + 64
    return even.clamp(-64, 320) * inside


@cache
def _surround_matrices(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Averaging down by 8, and bilinear growth back. Products beat pooling on three channels."""
    cells = np.eye(side // 8, dtype=np.float32)
    grow = np.stack(
        [np.interp((np.arange(side) - 3.5) / 8, range(len(cells)), row) for row in cells], axis=1
    )
    return torch.tensor(cells.repeat(8, axis=1) / 8, device=device), torch.tensor(
        grow, device=device
    ).float()


class _SqueezeExcite(SqueezeExcite):
    """As timm's, but a sum's gradient stays channels-last on a CPU, and a mean's does not."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or x.is_cuda:
            return super().forward(x)
        squeezed = x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3])
        return x * self.gate(self.conv_expand(self.act1(self.conv_reduce(squeezed))))
