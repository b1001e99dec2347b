"""Teachers' answers for the training images, worked out once and kept in the run's cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from sslvnet.datasets.cache import Shards
from sslvnet.evaluation.metrics import macro
from sslvnet.imaging.retina import resize
from sslvnet.inference.predictor import Predictor
from sslvnet.model.bundle import Bundle
from sslvnet.model.outputs import RIGHT_EYE
from sslvnet.training import workers
from sslvnet.training.examples import Examples


@dataclass(frozen=True)
class Teacher:
    bundle: Bundle
    outputs: tuple[str, ...]
    """Those that it teaches."""


def taught_logits(teachers: Sequence[Teacher], examples: Examples, mirror: bool) -> np.ndarray:
    """(N, outputs): the mean over the teachers of each output, or NaN where there is none."""
    answers = np.full((*examples.targets.shape, len(teachers)), np.nan, np.float32)
    for number, teacher in enumerate(teachers):
        logits, theirs = (
            _logits(teacher.bundle, examples, mirror),
            teacher.bundle.operating_point.names,
        )
        for name in teacher.outputs:
            answers[:, examples.outputs.index(name), number] = logits[:, theirs.index(name)]
    return macro(answers)


def _logits(bundle: Bundle, examples: Examples, mirror: bool) -> np.ndarray:
    """A teacher sees each image clean, so the student learns to look past the augmentation."""
    size, names = bundle.architecture.image_size, bundle.operating_point.names
    predictor = cache(lambda: Predictor(bundle))
    if_mirrored = np.where(np.array(names) == RIGHT_EYE, -1, 1)

    def make(_: int, rows: range) -> np.ndarray:
        logits = np.full((len(rows), len(names)), np.nan, np.float32)
        train = examples.split[rows] == "train"
        if images := [resize(examples.pixels[row], size, size) for row in np.array(rows)[train]]:
            views = [predictor().outputs(images).logits]
            if mirror:
                views.append(if_mirrored * predictor().outputs(i[:, ::-1] for i in images).logits)
            logits[train] = np.mean(views, axis=0)
        return logits

    answers: Shards = examples.pixels.beside(f"teacher-{bundle.weights_sha256[:16]}")
    answers.fill(make, workers.rank(), workers.count())
    workers.wait_for_all()
    return answers.whole()
