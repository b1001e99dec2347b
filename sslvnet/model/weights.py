"""A network's tensors, to and from safetensors bytes."""

import safetensors.torch
import torch
from torch import Tensor

from sslvnet.errors import UserError
from sslvnet.model.bundle import Bundle
from sslvnet.model.network import SSLVNet

Tensors = dict[str, Tensor]
_ROW_SCALE = ".row_scale"


def pack(tensors: Tensors, *, compact: bool = False) -> bytes:
    """`compact` keeps the ViT's matrices in 8 bits a weight and the other matrices in 16."""
    stored = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    for name, value in list(stored.items()) if compact else ():
        if name.startswith("backbones.vit.body.blocks") and value.ndim == 2:
            scale = value.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / 127
            stored[name], stored[name + _ROW_SCALE] = (value / scale).round().to(torch.int8), scale
        elif name.endswith(".weight") and value.ndim > 1:
            stored[name] = value.half()
    return safetensors.torch.save(stored)


def unpack(data: bytes) -> Tensors:
    stored = safetensors.torch.load(data)
    for name in [name for name in stored if name.endswith(_ROW_SCALE)]:
        matrix = name.removesuffix(_ROW_SCALE)
        stored[matrix] = stored[matrix] * stored.pop(name)
    return {name: v.float() if v.is_floating_point() else v for name, v in stored.items()}


def section(tensors: Tensors, prefix: str) -> Tensors:
    start = prefix + "."
    return {name.removeprefix(start): v for name, v in tensors.items() if name.startswith(start)}


def build_network(bundle: Bundle, tensors: Tensors) -> SSLVNet:
    """The network in evaluation mode, with no download and no time spent on random weights."""
    with torch.device("meta"):
        network = SSLVNet(bundle.architecture, len(bundle.operating_point.outputs))
    wanted = network.state_dict()
    for name, value in wanted.items():
        if name not in tensors or tensors[name].shape != value.shape:
            raise UserError(
                f"The weights at {bundle.location} do not fit the network and outputs that "
                f"bundle.json describes ({name}). Copy the bundle again."
            )
    network.load_state_dict({name: tensors[name] for name in wanted}, assign=True)
    return network.eval().requires_grad_(False)
