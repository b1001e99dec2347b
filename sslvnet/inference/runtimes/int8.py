"""An 8-bit ViT that keeps its accuracy.

A ViT's activations have a few channels, and a few tokens, far larger than the rest, which one
scale per tensor rounds away. Here each channel is centred and evened out, a Hadamard rotation
spreads what peaks remain, and each token gets its own scale. The weights hold the inverse.
The first block stays in floating point: it sees a retina's faint contrast, and is hurt most.
"""

import copy
import math
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from scipy.linalg import hadamard
from torch import Tensor, nn

from sslvnet.model.backbones import Branch
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import Tensors

_MIXED_CHANNELS = 64


def _linear_layers(branch: Branch) -> dict[str, nn.Linear]:
    modules = branch.body.blocks.named_modules()
    return {
        name: module
        for name, module in modules
        if isinstance(module, nn.Linear) and not name.startswith("0.")
    }


def int8_ranges(network: SSLVNet, batches: Iterable[Tensor]) -> Tensors:
    """The bundle's `int8.` tensors: (mean, lowest, highest) of each linear layer's input channels."""
    if (branch := network.branches.get("vit")) is None:
        return {}
    seen: dict[str, list[Tensor]] = {name: [] for name in _linear_layers(branch)}

    def note(name: str, values: Tensor) -> None:
        rows = values.flatten(0, -2).float()
        seen[name].append(torch.stack([rows.mean(0), rows.amin(0), rows.amax(0)]))

    hooks = [
        layer.register_forward_pre_hook(lambda _, inputs, name=name: note(name, inputs[0]))
        for name, layer in _linear_layers(branch).items()
    ]
    with torch.no_grad():
        for batch in batches:
            branch(batch)
    for hook in hooks:
        hook.remove()
    stacked = {name: torch.stack(notes, dim=1).cpu() for name, notes in seen.items()}
    return {
        f"int8.{n}": torch.stack([s[0].mean(0), s[1].amin(0), s[2].amax(0)])
        for n, s in stacked.items()
    }


def quantised(branch: Branch, ranges: Tensors) -> Branch:
    """A copy whose linear layers round as 8-bit ones do. OpenVINO runs them in 8 bits."""
    branch = copy.deepcopy(branch)
    for name, layer in _linear_layers(branch).items():
        branch.body.blocks.set_submodule(name, _Int8Linear(layer, ranges[name]))
    return branch


class _Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear, bounds: Tensor) -> None:
        super().__init__()
        mean, lowest, highest = bounds
        reach = torch.maximum(highest - mean, mean - lowest).clamp(min=1e-5)
        # Sharing each channel's spread with its weights evenly minimises the rounding of both.
        self.gain = (layer.weight.norm(dim=0) / reach).sqrt().clamp(min=1e-6)
        self.gain /= (reach * self.gain).max()
        self.offset = -mean * self.gain
        self.group = math.gcd(layer.in_features, _MIXED_CHANNELS)
        self.rotation = torch.tensor(hadamard(self.group)) / self.group**0.5
        self.weight = self._mix(layer.weight / self.gain)
        self.steps = self.weight.abs().amax(dim=1).clamp(min=1e-12) / 127
        self.zeros = torch.zeros(len(self.steps), dtype=torch.int32)
        self.bias = F.linear(mean, layer.weight, layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        weight = torch.fake_quantize_per_channel_affine(
            self.weight, self.steps, self.zeros, 0, -127, 127
        )
        x = self._mix(x * self.gain + self.offset)
        # With a reciprocal or an added epsilon, OpenVINO would copy the tokens to fp32 and back.
        peak = x.abs().amax(dim=-1, keepdim=True).clamp(min=1e-6)
        rounded = torch.fake_quantize_per_tensor_affine(x / peak, 1 / 127, 0, -128, 127)
        return F.linear(rounded, weight) * peak + self.bias

    def _mix(self, values: Tensor) -> Tensor:
        return F.linear(values.unflatten(-1, (-1, self.group)), self.rotation).flatten(-2)
