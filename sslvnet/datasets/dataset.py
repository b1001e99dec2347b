"""Labelled images, from ODIR or a user's table."""

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sslvnet.datasets.answers import EXTRAS
from sslvnet.datasets.label_table import read_label_table
from sslvnet.datasets.odir import read_odir
from sslvnet.datasets.splits import group_images, split_groups
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.outputs import LABELS
from sslvnet.system.threads import map_ahead

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    uris: np.ndarray
    patients: np.ndarray
    hashes: np.ndarray
    targets: np.ndarray
    """(N, labels): 1, 0, or NaN for unknown."""
    extras: np.ndarray
    """The same for the grades and the eye."""
    is_odir: bool
    labels: tuple[str, ...] = LABELS
    missing: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.uris)

    def take(self, rows: np.ndarray) -> "Dataset":
        return replace(
            self,
            uris=self.uris[rows],
            patients=self.patients[rows],
            hashes=self.hashes[rows],
            targets=self.targets[rows],
            extras=self.extras[rows],
        )

    def answers(self, outputs: Sequence[str]) -> np.ndarray:
        """(N, outputs) targets, by the outputs' names."""
        columns = dict(zip((*self.labels, *EXTRAS), (*self.targets.T, *self.extras.T), strict=True))
        unknown = np.full(len(self), np.nan, np.float32)
        return np.column_stack([columns.get(name, unknown) for name in outputs])

    def groups(self) -> np.ndarray:
        return group_images(self.patients, self.hashes)

    def split(
        self, shares: Sequence[float], seed: int, earlier: np.ndarray | None = None
    ) -> np.ndarray:
        return split_groups(self.groups(), self.targets, shares, seed, earlier)

    def fingerprints(self) -> list[set[str]]:
        """The keys by which each image is recognised in another dataset."""
        names = (odir_key(uri) if self.is_odir else None for uri in self.uris)
        return [{digest, name or digest} for digest, name in zip(self.hashes, names, strict=True)]

    def keys(self) -> set[str]:
        return set().union(*self.fingerprints())

    def shares_patient_with(self, keys: set[str]) -> np.ndarray:
        """True for every image of a patient who has an image among `keys`."""
        known = [not keys.isdisjoint(own) for own in self.fingerprints()]
        groups = self.groups()
        return np.isin(groups, groups[known])


def odir_key(uri: str) -> str | None:
    """ODIR's patient, from a file name. It holds across ODIR's re-encoded copies."""
    match = re.fullmatch(r"(\d+)_(left|right)\.\w+", storage.name_of(uri))
    return f"odir:{match[1]}" if match else None


def hash_files(uris: Sequence[str]) -> list[str | None]:
    """A short content hash per file, or None where there is no such file."""

    def digest(uri: str) -> str | None:
        try:
            return hashlib.sha256(storage.read(uri)).hexdigest()[:16]
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None

    return list(map_ahead(digest, uris, threads=16))


def load_dataset(location: str, labels: tuple[str, ...] = LABELS) -> Dataset:
    location = storage.resolve(location)
    if not storage.exists(location):
        raise UserError(f"{location} does not exist.")
    is_odir = storage.is_folder(location)
    examples: dict[str, tuple[str, np.ndarray]] = {}
    for row, uri, patient, targets in (read_odir if is_odir else read_label_table)(
        location, labels
    ):
        first_patient, first_targets = examples.setdefault(uri, (patient, targets))
        if patient != first_patient or not np.array_equal(targets, first_targets, equal_nan=True):
            raise row.error(f"{uri} is listed earlier with another patient or other labels.")
    uris = sorted(
        uri for uri, (_, targets) in examples.items() if not np.isnan(targets[: len(labels)]).all()
    )
    hashes = dict(zip(uris, hash_files(uris), strict=True))
    missing = tuple(uri for uri in uris if hashes[uri] is None)
    found = [uri for uri in uris if hashes[uri]]
    if missing:
        log.warning("%d labelled images are missing: %s", len(missing), name_some(missing))
    if not found:
        raise UserError(f"{location} names no labelled image that exists.")
    answers = np.stack([examples[uri][1] for uri in found])
    return Dataset(
        uris=np.array(found, object),
        patients=np.array([examples[uri][0] for uri in found], object),
        hashes=np.array([hashes[uri] for uri in found], object),
        targets=answers[:, : len(labels)],
        extras=answers[:, len(labels) :],
        labels=labels,
        is_odir=is_odir,
        missing=missing,
    )


def name_some(uris: Sequence[str]) -> str:
    return ", ".join(uris[:3]) + (f" and {len(uris) - 3} more" if len(uris) > 3 else "")
