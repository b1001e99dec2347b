"""The split that each patient had in earlier runs, which later runs keep."""

from dataclasses import dataclass, field

import numpy as np

from sslvnet.datasets.dataset import Dataset
from sslvnet.datasets.splits import NEW, SPLITS
from sslvnet.io.spreadsheet import as_spreadsheet_text
from sslvnet.io.tables import read_table
from sslvnet.model.bundle import Bundle
from sslvnet.training.run_folder import RunFolder

SPLIT_TABLE = "split.csv"


@dataclass(frozen=True)
class Sides:
    images: dict[str, str] = field(default_factory=dict)
    """By fingerprint."""
    patients: dict[str, str] = field(default_factory=dict)
    """By id, as `split.csv` spells it."""

    @staticmethod
    def of_bundle(bundle: Bundle, run: RunFolder) -> "Sides":
        """A bundle holds no patient ids, but its run's folder does."""
        images = dict.fromkeys(bundle.held_out.get("test", ()), "test")
        images |= dict.fromkeys(bundle.seen, "train")
        images |= dict.fromkeys(bundle.held_out.get("validation", ()), "validation")
        patients = {}
        if run.has(SPLIT_TABLE):
            columns = {name: (name,) for name in ("patient_id", "split")}
            rows = read_table(run.path(SPLIT_TABLE), columns, list(columns))
            patients = {row.cells["patient_id"]: row.cells["split"] for row in rows}
        return Sides(images, patients)

    def __or__(self, other: "Sides") -> "Sides":
        """Where the two differ, the side that tells a model more wins, so nothing leaks."""
        return Sides(_merged(self.images, other.images), _merged(self.patients, other.patients))

    def of(self, dataset: Dataset) -> np.ndarray:
        """Each image's place in `SPLITS`, or `NEW`. Its bytes outrank its patient's id."""
        by_image = np.array(
            [min(_place(self.images.get(key)) for key in keys) for keys in dataset.fingerprints()]
        )
        by_patient = [_place(self.patients.get(as_spreadsheet_text(p))) for p in dataset.patients]
        return np.where(by_image == NEW, by_patient, by_image)

    def after(self, dataset: Dataset, split: np.ndarray) -> "Sides":
        """With the images of one more run."""
        rows = zip(dataset.fingerprints(), split.tolist(), strict=True)
        return self | Sides({key: side for keys, side in rows for key in keys})

    def keys(self, *sides: str) -> list[str]:
        return sorted(key for key, side in self.images.items() if side in sides)


def _place(side: str | None) -> int:
    return SPLITS.index(side) if side in SPLITS else NEW


def _merged(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    return first | {
        key: min(side, first.get(key, side), key=_place) for key, side in second.items()
    }
