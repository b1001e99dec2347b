"""Batch normalisation over all workers' images. torch's `SyncBatchNorm` runs on GPUs alone."""

from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn


def synchronise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]


def _forward(layer: Any, x: Tensor) -> Tensor:
    if not layer.training:
        return type(layer).forward(layer, x)
    # Doubles keep a small variance beside a large mean.
    variance, mean = (v.double() for v in torch.var_mean(x.float(), (0, 2, 3), correction=0))
    mine = x.numel() // x.shape[1] * torch.stack([torch.ones_like(mean), mean, variance + mean**2])
    count, total, squares = _Sum.apply(mine)
    mean = total / count
    variance = squares / count - mean**2
    with torch.no_grad():
        layer.running_mean.lerp_(mean.float(), layer.momentum)
        layer.running_var.lerp_((variance * count / (count - 1)).float(), layer.momentum)
        layer.num_batches_tracked += 1
    gain = (layer.weight * (variance + layer.eps).rsqrt().float())[:, None, None]
    x = torch.addcmul(layer.bias[:, None, None], x - mean.float()[:, None, None], gain).to(x.dtype)
    # timm's layers hold their activation.
    return layer.act(layer.drop(x)) if hasattr(layer, "act") else x


class _Sum(torch.autograd.Function):
    """The sum over the workers. Each one's loss depends on it, so its gradient is summed too."""

    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(context, gradients[0])
