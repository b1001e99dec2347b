"""A user's own table of images, patients and labels."""

from collections.abc import Iterator

import numpy as np

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.tables import BLANKS, IMAGE_COLUMN, PATIENT_COLUMN, Row, read_table
from sslvnet.model.outputs import LABELS, NORMAL

_COLUMNS = {"image": IMAGE_COLUMN, "patient_id": PATIENT_COLUMN} | {
    label: (label,) for label in LABELS
}
_VALUES = (
    dict.fromkeys(("1", "1.0", "1,0", "1.00", "1,00", "true", "yes", "y"), 1.0)
    | dict.fromkeys(("0", "0.0", "0,0", "0.00", "0,00", "false", "no", "n"), 0.0)
    | dict.fromkeys(BLANKS, np.nan)
)


def read_label_table(table: str) -> Iterator[tuple[Row, str, str, np.ndarray]]:
    """(row, image, patient, targets) for each row. An unknown label is NaN."""
    beside = storage.parent_of(table)
    below = storage.join(beside, "images")
    in_images = set(storage.names_in(below))
    for row in read_table(table, _COLUMNS, ("image", "patient_id")):
        if row.cells.keys().isdisjoint(LABELS):
            raise UserError(f"{table} has no label column. Name one of: {', '.join(LABELS)}.")
        image, patient = row.cells["image"], row.cells["patient_id"]
        if not image or patient.lower() in BLANKS:
            raise row.error("the image and the patient_id must both be filled in.")
        targets = np.array([_value(row, label) for label in LABELS], np.float32)
        if targets[NORMAL] == 1 and np.nansum(targets) > 1:
            raise row.error("the image is marked both normal and diseased.")
        if not image.startswith("/") and "://" not in image:
            image = image.replace("\\", "/").removeprefix("./")
            image = storage.join(below if image in in_images else beside, image)
        yield row, image, patient, targets


def _value(row: Row, label: str) -> float:
    text = row.cells.get(label, "")
    if text.lower() not in _VALUES:
        raise row.error(f"{label} is '{text}'. Use 1, 0, or an empty cell for unknown.")
    return _VALUES[text.lower()]
