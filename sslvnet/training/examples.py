"""The images of a run, with all that is known of them, and the samples drawn from them."""

from dataclasses import dataclass

import numpy as np

from sslvnet.datasets.cache import PixelCache, Shards
from sslvnet.imaging.augment import crisper, resaved, view_of
from sslvnet.model.outputs import LABELS, RIGHT_EYE
from sslvnet.training.objectives.painting import painted_sample
from sslvnet.training.objectives.self_supervised import ssl_sample
from sslvnet.training.recipe import Recipe

_TWINNED_SHARE = 0.15


@dataclass(frozen=True)
class Examples:
    pixels: PixelCache
    targets: np.ndarray
    """(N, outputs): 1, 0, or NaN for unknown."""
    split: np.ndarray
    outputs: tuple[str, ...] = LABELS
    collection: np.ndarray | None = None
    """Each image's collection. The first, number 0, is the one that validates the model."""
    weights: np.ndarray | None = None
    """How often each image is drawn in an epoch, on average."""
    taught: np.ndarray | None = None
    """(N, outputs): the teachers' logits, or NaN."""

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == split)


@dataclass(frozen=True)
class Sampler:
    """Makes one training sample. It is sent to loader processes, so it holds no network."""

    examples: Examples
    inputs: dict[str, Shards]
    """The pixels, or each frozen backbone's features."""
    recipe: Recipe
    paints_spots: bool
    keep_width: int
    dropout: float

    def __call__(self, index: int, epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        examples, recipe = self.examples, self.recipe
        sample = {name: source[index] for name, source in self.inputs.items()}
        sample["targets"] = examples.targets[index].copy()
        if examples.taught is not None:
            sample["taught"] = examples.taught[index].copy()
        if examples.collection is not None:
            sample["collection"] = examples.collection[index]
        if "pixels" in sample:
            self._vary(sample, epoch, rng)
        if recipe.joint_weight:
            sample |= ssl_sample(examples.pixels[index], rng, recipe)
        return sample | {"keep": rng.random(self.keep_width) >= self.dropout}

    def _vary(self, sample: dict[str, np.ndarray], epoch: int, rng: np.random.Generator) -> None:
        recipe, outputs = self.recipe, self.examples.outputs
        if recipe.augment:
            if recipe.crisp_share and rng.random() < recipe.crisp_share:
                sample["pixels"] = crisper(sample["pixels"], rng)
            strong = recipe.strong_epochs is None or epoch < recipe.strong_epochs
            sample["pixels"], mirrored = view_of(
                sample["pixels"], rng, strength=1.0 if strong else 0.4
            )
            if mirrored and RIGHT_EYE in outputs:
                eye = outputs.index(RIGHT_EYE)
                sample["targets"][eye] = 1 - sample["targets"][eye]
                if "taught" in sample:
                    sample["taught"][eye] *= -1
        if self.paints_spots:
            sample |= painted_sample(sample, outputs, rng)
        if recipe.consistency_weight:
            sample["twinned"] = np.array(rng.random() < _TWINNED_SHARE)
            sample["twin"] = (
                resaved(sample["pixels"], rng) if sample["twinned"] else sample["pixels"]
            )
