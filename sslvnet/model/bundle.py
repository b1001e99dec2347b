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
from sslvnet.model import migrations
from sslvnet.model.architecture import Architecture
from sslvnet.model.gate_rules import gate_rules
from sslvnet.model.outputs import OperatingPoint, Output

FORMAT_VERSION = 3
BUNDLED = str(Path(__file__).with_name("bundled"))
_DESCRIPTION, _WEIGHTS = "bundle.json", "model.safetensors"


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
    held_out: dict[str, list[str]] = field(default_factory=dict)
    """Fingerprints of the `validation` and `test` images, which later runs keep on those sides."""
    location: str = field(default="", compare=False)

    @property
    def preprocessing(self) -> dict[str, Any]:
        size = self.architecture.image_size
        return {"crop": "retina", "resize": "stretch", "size": size, "channels": "RGB"}

    def description(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["location"]
        return {"format_version": FORMAT_VERSION, "preprocessing": self.preprocessing} | fields

    @cached_property
    def model_id(self) -> str:
        """The hash of what decides a result: weights, network, operating point and gate."""
        model = [self.weights_sha256, asdict(self.architecture), asdict(self.operating_point)]
        decisive = json.dumps([*model, self.novelty_limit, gate_rules()], sort_keys=True)
        digest = hashlib.sha256(decisive.encode()).hexdigest()[:16]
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
        return _parse(json.loads(storage.read(storage.join(folder, _DESCRIPTION))), folder)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{_DESCRIPTION} at {folder} is damaged: {problem}. Copy the bundle again."
        ) from error


def _parse(fields: dict[str, Any], folder: str) -> Bundle:
    if (version := fields.pop("format_version")) > FORMAT_VERSION:
        raise UserError(f"{folder} has bundle format {version}. Upgrade sslvnet to read it.")
    for older in range(version, FORMAT_VERSION):
        migrations.STEPS[older](fields)
    stored_id, preprocessing = fields.pop("model_id"), fields.pop("preprocessing")
    point = fields.pop("operating_point")
    outputs = tuple(Output(**output) for output in point.pop("outputs"))
    bundle = Bundle(
        architecture=Architecture(**fields.pop("architecture")),
        operating_point=OperatingPoint(outputs=outputs, **point),
        location=folder,
        **fields,
    )
    if preprocessing != bundle.preprocessing:
        raise UserError(
            f"{_DESCRIPTION} at {folder} asks for the preprocessing {preprocessing}, but this "
            f"version can give its network only {bundle.preprocessing}. Use another bundle."
        )
    if version < FORMAT_VERSION:
        # Results already name it by this id. A changed copy is a new object, with its own.
        vars(bundle)["model_id"] = stored_id
    return bundle
