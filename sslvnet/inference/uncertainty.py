"""MC dropout on the layers after the backbones."""

from torch import Tensor

from sslvnet.model.head import Fused, Head


def sampled_logits(head: Head, fused: Fused) -> Tensor:
    """(B, samples, outputs). Every image meets the same stored masks."""
    samples, images = len(head.mc_keep), len(next(iter(fused.summaries.values())))
    repeated = Fused(
        {name: value.repeat_interleave(samples, dim=0) for name, value in fused.summaries.items()},
        None if fused.tokens is None else fused.tokens.repeat_interleave(samples, dim=0),
    )
    votes = head.vote(repeated, head.mc_keep.repeat(images, 1))
    return votes.mean(dim=1).unflatten(0, (images, samples))
