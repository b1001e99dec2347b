"""A model on disk: `bundle.json` beside `model.safetensors`. Reading the JSON needs no torch."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.architecture import Architecture
from sslvnet.model.outputs import LABELS

FORMAT_VERSION = 2
BUNDLED = str(Path(__file__).with_name("bundled"))
_DESCRIPTION, _WEIGHTS = "bundle.json", "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """How logits become probabilities, labels and decisions. Lists run over the eight labels."""

    scales: list[float]
    shifts: list[float]
    thresholds: list[float]
    learned: list[bool]
    """False for a label with no training cases, which then gets no probability."""
    clear_below: float = 0.0
    """Only a risk under this can be `no_finding`."""
    uncertainty_measure: str = "variance"


@dataclass(frozen=True, kw_only=True)
class Bundle:
    architecture: Architecture
    operating_point: OperatingPoint
    weights_sha256: str
    trained: bool = True
    novelty_limit: float | None = None
    """A picture whose novelty is above this is no fundus photograph."""
    fidelity: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each fast precision that was tried, its measured change and whether it `holds`."""
    training: dict[str, Any] = field(default_factory=dict)
    seen: list[str] = field(default_factory=list)
    """Fingerprints of the images that set the weights or the operating point."""
    location: str = field(default="", compare=False)

    def description(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["location"]
        size = self.architecture.image_size
        preprocessing = {"crop": "retina", "resize": "stretch", "size": size, "channels": "RGB"}
        fixed = {"format_version": FORMAT_VERSION, "labels": LABELS, "preprocessing": preprocessing}
        return fixed | fields

    @cached_property
    def model_id(self) -> str:
        """The hash of what decides a result: the weights, the network and the operating point."""
        shape = asdict(self.architecture)
        # The weights already tell this, and bundles of format 1 keep their ids without it.
        del shape["spot_counter"]
        decisive = [self.weights_sha256, shape, asdict(self.operating_point), self.novelty_limit]
        digest = hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:16]
        return digest if self.trained else f"untrained-{digest}"

    def read_weights(self) -> bytes:
        try:
            weights = storage.read(storage.join(self.location, _WEIGHTS))
        except FileNotFoundError as error:
            raise UserError(f"The bundle at {self.location} has no {_WEIGHTS}.") from error
        if hashlib.sha256(weights).hexdigest() != self.weights_sha256:
            raise UserError(f"{_WEIGHTS} at {self.location} is damaged: its hash does not match.")
        return weights

    def save(self, location: str, weights: bytes) -> "Bundle":
        """The JSON goes last, so a bundle that has one is whole."""
        location = storage.resolve(location)
        storage.write(storage.join(location, _WEIGHTS), weights)
        text = json.dumps({"model_id": self.model_id} | self.description(), indent=1)
        storage.write(storage.join(location, _DESCRIPTION), text.encode())
        return replace(self, location=location)


def holds_bundle(location: str) -> bool:
    return storage.exists(storage.join(storage.resolve(location), _DESCRIPTION))


def refuse_overwrite(location: str) -> None:
    if holds_bundle(location):
        raise UserError(f"{location} already holds a model. Choose a new folder.")


def read_bundle(location: str | os.PathLike[str] | None = None) -> Bundle:
    """The bundle at `location`, or at `location/model`; by default, the one in the package."""
    given = BUNDLED if location is None else storage.resolve(location)
    folder = next(filter(holds_bundle, (given, storage.join(given, "model"))), None)
    if folder is None:
        raise UserError(f"{given} is not a model bundle: it has no {_DESCRIPTION}.")
    try:
        fields = json.loads(storage.read(storage.join(folder, _DESCRIPTION)))
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise UserError(f"{folder} has bundle format {version}. Upgrade sslvnet to read it.")
        for derived in ("model_id", "labels", "preprocessing"):
            del fields[derived]
        fields["architecture"] = Architecture(**fields["architecture"])
        fields["operating_point"] = OperatingPoint(**fields["operating_point"])
        return Bundle(**fields, location=folder)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{_DESCRIPTION} at {folder} is damaged: {error!r}") from error
