"""What the network says about a batch of images, before any operating point."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Answers(NamedTuple):
    logits: np.ndarray
    """(N, outputs), without dropout."""
    samples: np.ndarray
    """(N, 20, outputs), with dropout."""
    novelty: np.ndarray
    """(N, 1): the out-of-distribution score; 0 from a bundle that has none."""
    evidence: np.ndarray
    """(N, outputs, h, w): what each cell of the CNN's map adds to each logit."""
    embeddings: np.ndarray

    @staticmethod
    def join(parts: Iterable["Answers"]) -> "Answers":
        return Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def heat_map(self, image: int, output: int) -> np.ndarray:
        """Grad-CAM, in 0..1."""
        heat = np.maximum(self.evidence[image, output], 0)
        return heat / max(heat.max(), 1e-20)
