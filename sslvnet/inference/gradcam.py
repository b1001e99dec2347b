"""Grad-CAM on the CNN's last map, cell by cell and in closed form, so with no backward pass.

Grad-CAM as published averages the gradient over the cells. That suits plain average pooling, but
lesion attention gives most cells no weight, and the average lights up the very cells that the
network ignores. Here each cell keeps its own gradient (HiResCAM, Draelos and Carin, 2020).
"""

from torch import Tensor

from sslvnet.model.head import Features, Head


def evidence(head: Head, features: Features) -> Tensor:
    """(B, outputs, h, w): what each cell adds to each logit, by the CNN's vote and the spots."""
    cells = features[head.gated].permute(0, 2, 3, 1)
    weight = head.outputs.get_parameter(f"{head.gated}.weight")
    added = cells @ weight.T / (cells.shape[1] * cells.shape[2] * len(head.outputs))
    if head.attention is not None:
        added = added * head.weigh(head.attention(cells))
    if head.spots is not None:
        added = added + head.spots.shares(features["cnn"]).view(added.shape)
    return added.permute(0, 3, 1, 2)
