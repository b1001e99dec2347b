"""What is known of an eye besides its labels, as targets for the grade and eye outputs."""

from typing import NamedTuple

import numpy as np

from sslvnet.io.tables import Row
from sslvnet.model.outputs import GRADES, RETINOPATHY, RIGHT_EYE

EXTRAS = (*GRADES, RIGHT_EYE)
ANY_GRADE = (0, 4)


class Example(NamedTuple):
    row: Row
    uri: str
    patient: str
    targets: np.ndarray
    """The labels, then `EXTRAS`: 1, 0, or NaN for unknown."""


def with_extras(labels: np.ndarray, grade: tuple[int, int], eye: str | None) -> np.ndarray:
    """`grade` holds the least and the most that the retinopathy's grade can be."""
    least, most = (0, 0) if labels[RETINOPATHY] == 0 else grade
    grades = [1 if least >= step else 0 if most < step else np.nan for step in (2, 3, 4)]
    return np.array([*labels, *grades, np.nan if eye is None else eye == "right"], np.float32)
