"""Losses that compare answers: a student's with its teachers', and a picture's with its twin's."""

import torch.nn.functional as F
from torch import Tensor


def distillation(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """The divergence of each softened logit from the teacher's (Hinton et al., 2015).

    Both have one shape, which is also the result's. A NaN from the teacher costs nothing.
    """
    theirs = teacher.nan_to_num() / temperature
    soft = theirs.sigmoid()
    ours, least = (
        F.binary_cross_entropy_with_logits(logits, soft, reduction="none")
        for logits in (student / temperature, theirs)
    )
    return temperature**2 * (ours - least) * ~teacher.isnan()


def disagreement(first: Tensor, second: Tensor) -> Tensor:
    """The symmetric Kullback-Leibler divergence of each pair of logits."""
    return (first - second) * (first.sigmoid() - second.sigmoid())
