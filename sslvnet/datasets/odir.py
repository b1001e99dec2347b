"""ODIR-5K, as Kaggle and the challenge ship it. Each eye is labelled from its own keywords."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from sslvnet.datasets.answers import ANY_GRADE, Example, with_extras
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.listing import list_files
from sslvnet.io.tables import read_table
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
_STAGES = {"mild non": 1, "moderate non": 2, "severe non": 3, "proliferative diabetic": 4}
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


def eye_grade(keywords: str) -> tuple[int, int]:
    """The least and the most that the retinopathy's grade can be. Some keywords name no stage."""
    stages = [grade for text, grade in _STAGES.items() if text in keywords.lower()]
    return (max(stages), max(stages)) if stages else ANY_GRADE


def read_odir(folder: str, labels: Sequence[str]) -> Iterator[Example]:
    """Each labelled eye. Labels beyond the eight are unknown."""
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
            name, keywords = (
                row.cells[f"{eye}_{part}"] for part in ("fundus", "diagnostic_keywords")
            )
            if (found := eye_labels(keywords)) is not None:
                found = np.pad(found, (0, len(labels) - len(found)), constant_values=np.nan)
                uri = images.get(name, storage.join(folder, name))
                yield Example(
                    row, uri, row.cells["id"], with_extras(found, eye_grade(keywords), eye)
                )
