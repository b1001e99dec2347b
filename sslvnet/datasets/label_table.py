"""A user's own table of images, patients and labels."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from sslvnet.datasets.answers import ANY_GRADE, Example, with_extras
from sslvnet.datasets.columns import COLUMNS
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.tables import BLANKS, EYE_WORDS, Row, read_table
from sslvnet.model.outputs import NORMAL, RETINOPATHY

_VALUES = (
    dict.fromkeys(("1", "true", "yes", "y"), 1.0)
    | dict.fromkeys(("0", "false", "no", "n"), 0.0)
    | dict.fromkeys(BLANKS, np.nan)
)
_STAGES = {"mild": "1", "moderate": "2", "severe": "3", "proliferative": "4"}
_EYES = EYE_WORDS | dict.fromkeys((*BLANKS, "both", "ou"))


def read_label_table(table: str, labels: Sequence[str]) -> Iterator[Example]:
    beside = storage.parent_of(table)
    below = storage.join(beside, "images")
    in_images = set(storage.names_in(below))
    columns = COLUMNS | {label: (label,) for label in labels}
    for row in read_table(table, columns, ("image", "patient_id")):
        if row.cells.keys().isdisjoint((*labels, "dr_grade")):
            raise UserError(
                f"{table} has no label column. Name one of: {', '.join(labels)}, dr_grade."
            )
        image, patient = row.cells["image"], row.cells["patient_id"]
        if not image or patient.lower() in BLANKS:
            raise row.error("the image and the patient_id must both be filled in.")
        if not image.startswith("/") and "://" not in image:
            image = image.replace("\\", "/").removeprefix("./")
            image = storage.join(below if image in in_images else beside, image)
        yield Example(row, image, patient, _targets(row, labels))


def _targets(row: Row, labels: Sequence[str]) -> np.ndarray:
    targets, grade = np.array([_value(row, label) for label in labels], np.float32), _grade(row)
    if grade != ANY_GRADE:
        if targets[RETINOPATHY] == (grade[0] == 0):
            raise row.error("dr_grade and diabetic_retinopathy contradict each other.")
        targets[RETINOPATHY] = grade[0] > 0
    if targets[NORMAL] == 1 and np.nansum(targets) > 1:
        raise row.error("the image is marked both normal and diseased.")
    if (eye := row.cells.get("eye", "")).lower() not in _EYES:
        raise row.error(f"eye is {eye!r}. Use left, right, or an empty cell for unknown.")
    return with_extras(targets, grade, _EYES[eye.lower()])


def _value(row: Row, label: str) -> float:
    text = row.cells.get(label, "")
    if _plain(text) not in _VALUES:
        raise row.error(f"{label} is {text!r}. Use 1, 0, or an empty cell for unknown.")
    return _VALUES[_plain(text)]


def _plain(text: str) -> str:
    """In lower case, and a whole number without the zeros that a spreadsheet's format adds."""
    return re.sub(r"^(\d)([.,]0+)?(e\+?0+)?$", r"\1", text.lower())


def _grade(row: Row) -> tuple[int, int]:
    """The least and the most that the grade can be."""
    text = row.cells.get("dr_grade", "")
    if text.lower() in BLANKS:
        return ANY_GRADE
    if not (match := re.fullmatch(r"([0-4])(\+?)", _STAGES.get(text.lower(), _plain(text)))):
        raise row.error(
            f"dr_grade is {text!r}. Use 0 to 4, 3+ for at least 3, or an empty cell for unknown."
        )
    return int(match[1]), 4 if match[2] else int(match[1])
