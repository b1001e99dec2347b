"""Settle what a fine-tuning run learns, from which images, before any worker starts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from sslvnet.datasets.dataset import Dataset, load_dataset
from sslvnet.errors import UserError
from sslvnet.evaluation.calibration import cases_per_label
from sslvnet.model.outputs import GRADES, LABELS, RIGHT_EYE, OperatingPoint, Output, kind_of
from sslvnet.training.examples import Examples
from sslvnet.training.inputs import decoded, digest, save_split, split_dataset
from sslvnet.training.jobs import AblateJob, FinetuneJob
from sslvnet.training.recipe import Recipe
from sslvnet.training.run_folder import RunFolder
from sslvnet.training.sides import Sides
from sslvnet.training.start import Start, read_model, read_start
from sslvnet.training.teachers import Teacher, taught_logits

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class FinetunePlan:
    job: FinetuneJob | AblateJob
    recipe: Recipe
    run: RunFolder
    dataset: Dataset
    split: np.ndarray
    """Of `dataset`. The further `collections`, each with its weight, are all for training."""
    collections: list[tuple[Dataset, float]]
    start: Start
    point: OperatingPoint
    """The outputs to train, with the calibration and limits that the starting model had."""
    kept: list[str]
    """The outputs that these images cannot teach, so stay as the starting model had them."""
    teachers: list[Teacher]
    sides: Sides
    """Of every image that this run, its start or its teachers have met."""

    @property
    def datasets(self) -> list[Dataset]:
        return [self.dataset, *(dataset for dataset, _ in self.collections)]

    @property
    def uris(self) -> list[str]:
        return [uri for dataset in self.datasets for uri in dataset.uris]

    @contextmanager
    def examples(self) -> Iterator[Examples]:
        size, names = self.job.full_architecture().image_size, self.point.names
        collection = np.repeat(range(len(self.datasets)), [*map(len, self.datasets)])
        split = (
            np.append(self.split, ["train"] * np.count_nonzero(collection))
            if self.collections
            else self.split
        )
        targets = np.concatenate([dataset.answers(names) for dataset in self.datasets])
        weights = np.array([1.0, *(weight for _, weight in self.collections)])[collection]
        with decoded(self.run, self.uris, size) as (pixels, readable):
            split = np.where(readable, split, "unreadable")
            if "validation" not in split:
                raise UserError(
                    f"No validation image is readable: see {self.run.path('unreadable.json')}."
                )
            examples = Examples(pixels, targets, split, names, collection, weights)
            if self.teachers:
                mirror = self.recipe.mirror_teachers
                examples = replace(examples, taught=taught_logits(self.teachers, examples, mirror))
            yield examples


def plan_finetuning(job: FinetuneJob | AblateJob) -> FinetunePlan:
    recipe, run = job.full_recipe(), RunFolder(job.out)
    if (recipe.frozen_backbones or recipe.linear_probe) and recipe.joint_weight:
        raise UserError("The joint loss trains the backbones, so they cannot be frozen.")
    # An ablation is the paper's: one collection, its eight labels, and no teacher.
    more = job if isinstance(job, FinetuneJob) else FinetuneJob(dataset=job.dataset, out=job.out)
    start = read_start(job.init, job.full_architecture())
    if recipe.init_share and not (start.point and more is job):
        raise UserError("init_share needs finetune, with an --init that names a trained model.")
    teaching = [read_model(location) for location in more.teachers]
    sides = start.sides
    for _, theirs in teaching + [read_model(more.keep_split)] if more.keep_split else teaching:
        sides |= theirs
    labels = tuple(
        dict.fromkeys((start.point.labels if start.point else LABELS) + more.extra_labels)
    )

    dataset, split = split_dataset(job.dataset, recipe, job.limit, labels, sides)
    held_out = dataset.take(split != "train").keys()
    collections = [(_without(held_out, c.dataset, labels), c.weight) for c in more.collections]
    training = [dataset.take(split == "train"), *(other for other, _ in collections)]
    sides = sides.after(dataset, split)
    for other, _ in collections:
        sides = sides.after(other, np.full(len(other), "train"))

    point, kept = _outputs(training, start.point, recipe, more is job)
    teachers = [Teacher(bundle, _shared(point, bundle.operating_point)) for bundle, _ in teaching]
    few = sum(map(len, training)) < recipe.probe_below and not recipe.joint_weight
    if few and {*kept} & {*labels[1:]}:
        # Few images cannot hold a network to what it knew of a disease that none of them shows.
        recipe = replace(recipe, linear_probe=True)
    if kept and recipe.linear_probe:
        recipe = replace(recipe, weight_decay=0.0)
    elif kept and start.bundle:
        teachers.append(Teacher(start.bundle, tuple(kept)))
    data = [
        (d.hashes, d.answers(point.names), weight) for d, weight in [(dataset, 1), *collections]
    ]
    sources = {
        "dataset": digest(split, *(part for parts in data for part in parts)),
        "outputs": point.names,
        "init": start.fingerprint,
        "teachers": [bundle.weights_sha256[:16] for bundle, _ in teaching],
    }
    run.claim(job.settings() | sources)
    save_split(run, dataset, split, training[1:])
    return FinetunePlan(
        job=job,
        recipe=recipe,
        run=run,
        dataset=dataset,
        split=split,
        collections=collections,
        start=start,
        point=point,
        kept=kept,
        teachers=teachers,
        sides=sides,
    )


def _without(held_out: set[str], location: str, labels: tuple[str, ...]) -> Dataset:
    collection = load_dataset(location, labels)
    if (leaked := collection.shares_patient_with(held_out)).all():
        raise UserError(f"{location} holds only validation or test patients. Leave it out.")
    if leaked.any():
        log.warning(
            "Leaving out %d images of %s: their patients are held out.", leaked.sum(), location
        )
    return collection.take(~leaked)


def _outputs(
    training: list[Dataset], before: OperatingPoint | None, recipe: Recipe, with_extras: bool
) -> tuple[OperatingPoint, list[str]]:
    """The outputs that the images or the starting model can teach, and those that only it can."""
    labels = training[0].labels
    names = (*labels, *GRADES, RIGHT_EYE)
    cases = cases_per_label(np.concatenate([dataset.answers(names) for dataset in training]))
    new = {name for name, count in zip(names, cases, strict=True) if count}
    known = {output.name: output for output in (before.outputs if before else ()) if output.learned}
    if new.isdisjoint(labels):
        raise UserError(
            "No label has both a 1 and a 0 among the training images. An empty cell is unknown."
        )
    learned = new | known.keys()
    if lacking := [label for label in labels[len(LABELS) :] if label not in learned]:
        raise UserError(f"The training images need both a 1 and a 0 in a column '{lacking[0]}'.")
    wanted = {"label"} | {
        kind_of(name)
        for name in (GRADES[0], RIGHT_EYE)
        if with_extras and name in learned and recipe.importance(kind_of(name))
    }
    outputs = tuple(
        known.get(name) or Output.uncalibrated(name, name in new)
        for name in names
        if kind_of(name) in wanted
    )
    point = OperatingPoint(outputs=outputs, clear_below=before.clear_below if before else 0.0)
    return point, [name for name in point.names if name in learned - new]


def _shared(student: OperatingPoint, teacher: OperatingPoint) -> tuple[str, ...]:
    return tuple(o.name for o in teacher.outputs if o.learned and o.name in student.names)
