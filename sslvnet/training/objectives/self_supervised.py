"""SimCLR, and the paper's three pretext tasks."""

from itertools import permutations

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.nn.functional import all_reduce

from sslvnet.imaging.augment import augment
from sslvnet.model.architecture import GRID
from sslvnet.model.backbones import to_grid
from sslvnet.model.network import SSLVNet
from sslvnet.training import workers
from sslvnet.training.recipe import Recipe

_PUZZLES = list(permutations(range(4)))
_PATCH = 8
_MASKED_CELLS = 20


def task_weights(recipe: Recipe) -> dict[str, float]:
    names = ("simclr", "rotation", "jigsaw", "reconstruction")
    return {name: weight for name in names if (weight := getattr(recipe, f"{name}_weight"))}


def ssl_sample(
    pixels: np.ndarray, rng: np.random.Generator, recipe: Recipe
) -> dict[str, np.ndarray]:
    """The views and answers that the weighted tasks need, for one image."""
    tasks, side = task_weights(recipe), pixels.shape[0]
    sample: dict[str, np.ndarray] = {}
    view = augment(pixels, rng, upright=True)
    if "simclr" in tasks:
        sample["pair"] = np.stack([augment(_random_crop(pixels, rng), rng) for _ in range(2)])
    if "rotation" in tasks:
        turns = int(rng.integers(4))
        sample |= {"rotated": np.rot90(view, turns), "turns": np.array(turns)}
    if "jigsaw" in tasks:
        puzzle = rng.integers(len(_PUZZLES))
        tiles = [tile for half in np.vsplit(view, 2) for tile in np.hsplit(half, 2)]
        a, b, c, d = (tiles[place] for place in _PUZZLES[puzzle])
        shuffled = np.vstack([np.hstack([a, b]), np.hstack([c, d])])
        sample |= {"shuffled": shuffled, "puzzle": np.array(puzzle)}
    if "reconstruction" in tasks:
        hidden = (rng.permutation(GRID * GRID) < _MASKED_CELLS).reshape(GRID, GRID)
        cell = np.arange(side) * GRID // side
        small = cv2.resize(view, (GRID * _PATCH,) * 2, interpolation=cv2.INTER_AREA)
        sample |= {"masked": view * ~hidden[cell][:, cell, None], "hidden": hidden, "whole": small}
    return sample


def _random_crop(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = pixels.shape[0]
    kept = int(side * rng.uniform(0.55, 1))
    top, left = rng.integers(0, side - kept + 1, 2)
    return cv2.resize(pixels[top : top + kept, left : left + kept], (side, side))


def nt_xent(pairs: Tensor, size: int, temperature: float) -> Tensor:
    """This worker's part of NT-Xent over the `size` pairs of all workers. `pairs` is (B, 2, D)."""
    mine = F.normalize(pairs.float(), dim=-1).flatten(0, 1)
    start = 2 * int(workers.my_share(np.arange(size))[0])
    everyone = F.pad(mine, (0, 0, start, 2 * size - start - len(mine)))
    if workers.count() > 1:
        # Summing padded blocks gathers shares of unequal size, with their gradients.
        everyone = all_reduce(everyone)
    places = torch.arange(start, start + len(mine), device=mine.device)
    with torch.autocast(mine.device.type, enabled=False):
        similarity = (mine @ everyone.T / temperature).scatter(1, places[:, None], -torch.inf)
    return F.cross_entropy(similarity, places ^ 1, reduction="sum") / (2 * size)


class SelfSupervised(nn.Module):
    def __init__(self, network: SSLVNet, recipe: Recipe) -> None:
        super().__init__()
        branches = list(network.branches.items())[: 1 if recipe.ssl_backbones == "cnn" else 2]
        self.backbones = nn.ModuleDict(dict(branches))
        self.weights, self.temperature = task_weights(recipe), recipe.temperature
        channels = sum(branch.channels for _, branch in branches)
        heads = {
            "simclr": nn.Sequential(nn.Linear(channels, 512), nn.ReLU(), nn.Linear(512, 128)),
            "rotation": nn.Linear(4 * channels, 4),
            "jigsaw": nn.Linear(4 * channels, len(_PUZZLES)),
            "reconstruction": nn.Conv2d(channels, 3 * _PATCH**2, 1),
        }
        self.heads = nn.ModuleDict({name: heads[name] for name in self.weights})

    def forward(self, batch: dict[str, Tensor], size: int) -> dict[str, Tensor]:
        losses = {}
        if "simclr" in self.heads:
            embedded = self.heads["simclr"](self._grid(batch["pair"].flatten(0, 1)).mean((2, 3)))
            losses["simclr"] = nt_xent(embedded.unflatten(0, (-1, 2)), size, self.temperature)
        for task, view, answer in (
            ("rotation", "rotated", "turns"),
            ("jigsaw", "shuffled", "puzzle"),
        ):
            if task in self.heads:
                quarters = F.avg_pool2d(self._grid(batch[view]), 4, 3).flatten(1)
                guess = self.heads[task](quarters).float()
                losses[task] = F.cross_entropy(guess, batch[answer], reduction="sum") / size
        if "reconstruction" in self.heads:
            guess = self.heads["reconstruction"](self._grid(batch["masked"])).float()
            patches = F.pixel_unshuffle(batch["whole"].permute(0, 3, 1, 2) / 64.0 - 1.5, _PATCH)
            error = (guess - patches).square().mean(dim=1) * batch["hidden"]
            losses["reconstruction"] = error.sum() / (_MASKED_CELLS * size)
        return {name: self.weights[name] * loss for name, loss in losses.items()}

    def _grid(self, pixels: Tensor) -> Tensor:
        return torch.cat([to_grid(branch(pixels)) for branch in self.backbones.values()], dim=1)
