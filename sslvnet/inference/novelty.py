"""How unlike a fundus photograph the backbones find a picture: near 0 for a retina, 1 for a decoy.

Distance from the training images alone cannot tell a cat from another maker's camera. A line
drawn between retinas and made-up pictures can.
"""

import torch
from torch import Tensor

from sslvnet.model.head import Features
from sslvnet.model.weights import Tensors

_RIDGE = 0.2


def embed(features: Features) -> Tensor:
    return torch.cat([maps.mean(dim=(2, 3)) for maps in features.values()], dim=1)


def fit_novelty(retinas: Tensor, decoys: Tensor) -> Tensors:
    """Ridge regression on standardised embeddings."""
    both = torch.cat([retinas, decoys]).double()
    is_decoy = (torch.arange(len(both)) >= len(retinas)).double()
    centre, spread = both.mean(dim=0), both.std(dim=0) + 1e-6
    inputs = (both - centre) / spread
    gram = inputs.T @ inputs + _RIDGE * len(both) * torch.eye(len(centre))
    weight = torch.linalg.solve(gram, inputs.T @ is_decoy) / spread
    return {"slope": weight.float(), "offset": (is_decoy.mean() - centre @ weight).float()}


def novelty(line: Tensors, embeddings: Tensor) -> Tensor:
    """A line covers as many of the last channels as it was fitted on."""
    return embeddings[:, -len(line["slope"]) :] @ line["slope"] + line["offset"]
