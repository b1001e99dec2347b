"""Grad-CAM on the CNN's last map, with no backward pass through a backbone."""

import torch
from torch import Tensor

from sslvnet.model.head import Features, Head


def grad_cam(head: Head, features: Features, images: Tensor, labels: Tensor) -> Tensor:
    """One (h, w) map in 0..1 for each pair of an image in the batch and a label."""
    chosen = {name: maps[images] for name, maps in features.items()}
    with torch.enable_grad():
        activations = chosen[head.gated].requires_grad_()
        logits = head(chosen).gather(1, labels[:, None])
        (gradients,) = torch.autograd.grad(logits.sum(), activations)
    weights = gradients.mean(dim=(2, 3), keepdim=True)
    heat = (weights * activations.detach()).sum(dim=1).relu()
    return heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-20)
