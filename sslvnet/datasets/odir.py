"""ODIR-5K, as Kaggle and the challenge ship it. Each eye is labelled from its own keywords."""

import re
from collections.abc import Iterator

import numpy as np

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.listing import list_files
from sslvnet.io.tables import Row, read_table
from sslvnet.model.outputs import LABELS, NORMAL

_NOTES = {
    "lens dust",
    "low image quality",
    "optic disk photographically invisible",
    "image offset",
    "anterior segment image",
    "no fundus image",
}
_KEYWORDS = {
    "normal": "normal fundus",
    "diabetic_retinopathy": "diabetic retinopathy|proliferative retinopathy",
    "glaucoma": "glaucoma",
    "cataract": "cataract",
    "amd": "macular degeneration",
    "hypertension": "hypertensive retinopathy",
    "myopia": "myopi",
}
_EYES = ("left", "right")
_COLUMNS = ["id", *(f"{eye}_{part}" for eye in _EYES for part in ("fundus", "diagnostic_keywords"))]
_ANNOTATIONS = (r"/data\.xlsx$", r"/[^/~.][^/]*training.annotation[^/]*\.xlsx$", r"/full_df\.csv$")


def eye_labels(keywords: str) -> np.ndarray | None:
    """Eight zeros and ones, or None when the keywords only describe the photograph."""
    findings = {word.strip() for word in re.split("[,，]", keywords.lower())} - _NOTES - {""}
    if not findings:
        return None
    found: set[str] = set()
    for finding in findings:
        found |= {name for name, text in _KEYWORDS.items() if re.search(text, finding)} or {"other"}
    targets = np.array([label in found for label in LABELS], np.float32)
    targets[NORMAL] = found == {"normal"}
    return targets


def read_odir(folder: str) -> Iterator[tuple[Row, str, str, np.ndarray]]:
    """(row, image, patient, targets) for each labelled eye."""
    files = sorted(entry.uri for page in list_files(folder) for entry in page)
    tables = (uri for name in _ANNOTATIONS for uri in files if re.search(name, uri, re.IGNORECASE))
    table = next(tables, None)
    if table is None:
        raise UserError(
            f"{folder} holds no ODIR annotations (data.xlsx or full_df.csv). "
            "For your own labels, give the path of the table itself."
        )
    # The originals are complete, so they win over Kaggle's preprocessed copies.
    ranked = sorted(files, key=lambda uri: "preprocessed_images" not in uri)
    images = {storage.name_of(uri): uri for uri in ranked}
    for row in read_table(table, {name: (name,) for name in _COLUMNS}, _COLUMNS):
        for eye in _EYES:
            name = row.cells[f"{eye}_fundus"]
            if (targets := eye_labels(row.cells[f"{eye}_diagnostic_keywords"])) is not None:
                yield row, images.get(name, storage.join(folder, name)), row.cells["id"], targets
