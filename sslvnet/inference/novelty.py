"""How far an image's features lie from those of the fundus photographs a model was trained on."""

import torch
from torch import Tensor

from sslvnet.model.head import Features
from sslvnet.model.weights import Tensors


def embed(features: Features) -> Tensor:
    """(B, C), from the ViT where there is one: fine-tuning narrows its features least."""
    return features[list(features)[-1]].mean(dim=(2, 3))


def fit_novelty(embeddings: Tensor) -> Tensors:
    centre = embeddings.mean(dim=0)
    covariance = torch.cov(embeddings.T.double())
    shrunk = covariance + (0.1 * covariance.diagonal().mean() + 1e-12) * torch.eye(len(centre))
    values, vectors = torch.linalg.eigh(shrunk)
    return {"centre": centre, "whiten": (vectors / values.sqrt()).float()}


def novelty(reference: Tensors, embeddings: Tensor) -> Tensor:
    """(B,) Mahalanobis distances, per dimension."""
    return ((embeddings - reference["centre"]) @ reference["whiten"]).square().mean(dim=1).sqrt()
