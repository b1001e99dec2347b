"""Trace a bundle's network, and save it as OpenVINO models. Only this needs torch."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sslvnet.inference.runtimes.int8 import quantised
from sslvnet.inference.runtimes.quiet_openvino import ov
from sslvnet.inference.runtimes.readout import Readout
from sslvnet.model.backbones import Branch
from sslvnet.model.bundle import Bundle
from sslvnet.model.weights import build_network, section, unpack


class Converter:
    def __init__(self, bundle: Bundle, weights: bytes) -> None:
        self.tensors = unpack(weights)
        self.network = build_network(bundle, self.tensors)
        side = bundle.architecture.image_size
        self.pixels = torch.zeros((1, side, side, 3), dtype=torch.uint8)

    @torch.no_grad()
    def save(self, part: str, path: Path) -> None:
        """`part` is `readout`, or a branch's step, such as `cnn-normalise` or `vit-encode-int8`."""
        name, _, step = part.partition("-")
        branches = self.network.branches
        function: Callable[..., Any]
        if name == "readout":
            function = Readout(self.network, section(self.tensors, "novelty"))
            example = tuple(_encode(b, b.normalise(self.pixels)) for b in branches.values())
        elif step == "normalise":
            function, example = branches[name].normalise, (self.pixels,)
        else:
            branch = branches[name]
            if step.endswith("int8"):
                branch = quantised(branch, section(self.tensors, "int8"))
            function, example = partial(_encode, branch), (branch.normalise(self.pixels),)
        with warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace(_Call(function).eval(), example, check_trace=False)
            shapes = [tensor.shape for tensor in example]
            model = ov.convert_model(traced, example_input=example, input=shapes)
        ov.save_model(model, path, compress_to_fp16=False)


def _encode(branch: Branch, image: Tensor) -> Tensor:
    return branch.encode(image).permute(0, 2, 3, 1).contiguous()


class _Call(nn.Module):
    """The converter takes a module. The weights that `function` uses become constants."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)
