"""What the workers read: a split dataset, its decoded pixels, and frozen backbones' features."""

import csv
import hashlib
import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from sslvnet.datasets.cache import PixelCache, Shards
from sslvnet.datasets.dataset import Dataset, load_dataset, name_some
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.spreadsheet import as_spreadsheet_text
from sslvnet.model.backbones import Branch
from sslvnet.model.outputs import LABELS
from sslvnet.system.hardware import default_device, half_precision
from sslvnet.training import workers
from sslvnet.training.recipe import Recipe
from sslvnet.training.run_folder import RunFolder
from sslvnet.training.sides import SPLIT_TABLE, Sides

log = logging.getLogger(__name__)


def split_dataset(
    location: str,
    recipe: Recipe,
    limit: int | None = None,
    labels: tuple[str, ...] = LABELS,
    sides: Sides | None = None,
) -> tuple[Dataset, np.ndarray]:
    """The dataset and each image's split. A `limit` drops whole patients, after splitting."""
    dataset = load_dataset(location, labels)
    earlier = (sides or Sides()).of(dataset)
    split = dataset.split(recipe.shares, recipe.seed, earlier)
    if "validation" not in split and (seen := np.count_nonzero(earlier == 0)):
        raise UserError(
            f"The starting model or a teacher has seen the patients of {seen} images in {location}, "
            "which leaves none to validate on. Add patients, or pretrain with --hold-out DATASET."
        )
    if limit and limit < len(dataset):
        groups = dataset.groups()
        draw = np.random.default_rng([recipe.seed, 1]).permutation(groups.max() + 1)[groups]
        kept = draw <= np.sort(draw)[limit - 1]
        dataset, split = dataset.take(kept), split[kept]
    if (split == "train").sum() < 2 or "validation" not in split:
        raise UserError(f"{location} has too few patients to split for training and validation.")
    return dataset, split


def save_split(
    run: RunFolder, dataset: Dataset, split: np.ndarray, collections: list[Dataset]
) -> None:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(("image", "patient_id", "split"))
    rows = [*zip(dataset.uris, dataset.patients, split, strict=True)]
    rows += [(uri, "", "train") for other in collections for uri in other.uris]
    rows += [(uri, "", "missing") for one in (dataset, *collections) for uri in one.missing]
    table.writerows(map(as_spreadsheet_text, row) for row in rows)
    storage.write(run.path(SPLIT_TABLE), text.getvalue().encode())


def digest(*parts: object) -> str:
    """A short fingerprint of lists and arrays."""
    text = repr([part.tolist() if isinstance(part, np.ndarray) else part for part in parts])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@contextmanager
def decoded(
    run: RunFolder, uris: Sequence[str], size: int
) -> Iterator[tuple[PixelCache, np.ndarray]]:
    """The images' pixels, and which of them could be decoded. Deleted once the block succeeds."""
    cache = PixelCache(run.path("cache", "pixels"), len(uris))
    cache.decode(uris, size, workers.rank(), workers.count(), torch.get_num_threads())
    workers.wait_for_all()
    problems = {uris[index]: why for index, why in cache.problems().items()}
    if problems and workers.rank() == 0:
        run.write_json("unreadable.json", problems)
        log.warning("%d files are not readable images: %s", len(problems), name_some([*problems]))
    yield cache, np.array([uri not in problems for uri in uris])
    workers.wait_for_all()
    if workers.rank() == 0:
        storage.remove_folder(run.path("cache"))


def cached_features(branch: Branch, pixels: PixelCache) -> Shards:
    """A frozen backbone's (h, w, C) maps. Networks with the same weights share them."""
    weights = hashlib.sha256()
    for value in branch.state_dict().values():
        weights.update(value.cpu().contiguous().numpy().tobytes())
    features = pixels.beside(weights.hexdigest()[:16])
    device = default_device()
    half = half_precision(device)
    branch.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def make(_: int, rows: range) -> np.ndarray:
        images = torch.from_numpy(pixels.stack(rows))
        with torch.no_grad(), torch.autocast(device.type, half, enabled=half is not None):
            maps = [branch(batch.to(device)).half().cpu() for batch in images.split(8)]
        return torch.cat(maps).permute(0, 2, 3, 1).contiguous().numpy()

    features.fill(make, workers.rank(), workers.count())
    workers.wait_for_all()
    return features
