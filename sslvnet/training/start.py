"""The weights that fine-tuning starts from: published, pretrained here, or another bundle's."""

import hashlib
from dataclasses import dataclass, field

import torch

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.architecture import Architecture
from sslvnet.model.bundle import BUNDLED, Bundle, read_bundle
from sslvnet.model.network import SSLVNet
from sslvnet.model.outputs import LABELS, OperatingPoint
from sslvnet.model.weights import unpack
from sslvnet.training.pretrain import BACKBONES, SUMMARY
from sslvnet.training.recipe import Recipe
from sslvnet.training.run_folder import RunFolder
from sslvnet.training.sides import Sides

_BACKBONE_SETTINGS = ("cnn", "vit", "image_size", "vit_size", "vit_depth", "local_contrast")
_A_ROW_AN_OUTPUT = ("head.outputs.", "head.spots.meaning")


@dataclass(frozen=True)
class Start:
    weights: bytes = b""
    sides: Sides = field(default_factory=Sides)
    bundle: Bundle | None = None
    """Given when the weights cover every layer, so that nothing need be downloaded."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.weights).hexdigest()[:16] if self.weights else "none"

    @property
    def point(self) -> OperatingPoint | None:
        """What the starting model knew."""
        return self.bundle.operating_point if self.bundle and self.bundle.trained else None

    def network(
        self, architecture: Architecture, recipe: Recipe, outputs: tuple[str, ...] = LABELS
    ) -> SSLVNet:
        torch.manual_seed(recipe.seed)
        download = recipe.pretrained and not self.bundle
        network = SSLVNet(architecture, len(outputs), pretrained=download)
        self.mix_into(network, outputs, 1.0)
        return network

    def mix_into(self, network: SSLVNet, outputs: tuple[str, ...], share: float) -> None:
        """Move each weight that the start has too this share of the way to the start's."""
        theirs = self.bundle.operating_point.names if self.bundle else ()
        shared = [name for name in outputs if name in theirs]
        rows = [*map(outputs.index, shared)], [*map(theirs.index, shared)]
        state, given = network.state_dict(), unpack(self.weights) if self.weights else {}
        for name in state.keys() & given.keys():
            own, other = rows if name.startswith(_A_ROW_AN_OUTPUT) else (..., ...)
            value = given[name][other].to(state[name].device)
            if share == 1:
                state[name][own] = value
            elif value.is_floating_point():
                state[name][own] = state[name][own].lerp(value, share)


def read_model(location: str) -> tuple[Bundle, Sides]:
    """A finished run, a bundle, or 'bundled'."""
    run = RunFolder(BUNDLED if location == "bundled" else location)
    if run.has("settings.json") and not run.has("model"):
        raise UserError(f"The run at {location} has not finished.")
    bundle = read_bundle(run.location)
    return bundle, Sides.of_bundle(bundle, run)


def read_start(init: str | None, architecture: Architecture) -> Start:
    """Refuses weights that do not fit."""
    if init is None:
        return Start()
    if init != "bundled" and (run := RunFolder(init)).has(SUMMARY):
        summary = run.read_json(SUMMARY)
        sides = Sides(dict.fromkeys(summary["seen"], "train"))
        start = Start(storage.read(run.path(BACKBONES)), sides)
        theirs = {name: summary["architecture"][name] for name in _BACKBONE_SETTINGS}
    else:
        bundle, sides = read_model(init)
        start = Start(bundle.read_weights(), sides, bundle)
        # A spot counter can be added to trained weights, or left off.
        theirs = {k: v for k, v in vars(bundle.architecture).items() if k != "spot_counter"}
    for name, value in theirs.items():
        if value != getattr(architecture, name):
            raise UserError(
                f"{init} has {name}={value}, but this run has "
                f"{getattr(architecture, name)}. Use the same preset."
            )
    return start
