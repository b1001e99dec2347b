"""The weights that fine-tuning starts from: published, pretrained here, or another bundle's."""

import hashlib
from dataclasses import dataclass

import torch

from sslvnet.datasets.dataset import Dataset
from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.architecture import Architecture
from sslvnet.model.bundle import BUNDLED, read_bundle
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import unpack
from sslvnet.training.pretrain import BACKBONES, SUMMARY
from sslvnet.training.recipe import Recipe
from sslvnet.training.run_folder import RunFolder

_BACKBONE_SETTINGS: tuple[str, ...] = (
    "cnn",
    "vit",
    "image_size",
    "vit_size",
    "vit_depth",
    "local_contrast",
)


@dataclass(frozen=True)
class Start:
    weights: bytes = b""
    seen: tuple[str, ...] = ()
    whole: bool = False
    """The weights cover every layer, so nothing need be downloaded."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.weights).hexdigest()[:16] if self.weights else "none"

    def network(self, architecture: Architecture, recipe: Recipe) -> SSLVNet:
        torch.manual_seed(recipe.seed)
        network = SSLVNet(architecture, pretrained=recipe.pretrained and not self.whole)
        if self.weights:
            network.load_state_dict(unpack(self.weights), strict=False)
        return network


def read_start(init: str | None, architecture: Architecture, held_out: Dataset) -> Start:
    """Refuses weights that do not fit, or that have seen a patient in `held_out`."""
    if init is None:
        return Start()
    run = RunFolder(BUNDLED if init == "bundled" else init)
    if run.has(SUMMARY):
        summary = run.read_json(SUMMARY)
        start = Start(storage.read(run.path(BACKBONES)), tuple(summary["seen"]))
        theirs, shared = summary["architecture"], _BACKBONE_SETTINGS
    elif run.has("settings.json") and not run.has("model"):
        raise UserError(f"The run at {init} has not finished.")
    else:
        bundle = read_bundle(run.location)
        start = Start(bundle.read_weights(), tuple(bundle.seen), whole=True)
        theirs = vars(bundle.architecture)
        # A spot counter can be added to trained weights, or left off.
        shared = tuple(name for name in theirs if name != "spot_counter")
    for name in shared:
        if theirs[name] != getattr(architecture, name):
            raise UserError(
                f"{init} has {name}={theirs[name]}, but this run has "
                f"{getattr(architecture, name)}. Use the same preset."
            )
    if len(held_out) and (leaked := held_out.shares_patient_with(set(start.seen)).sum()):
        raise UserError(
            f"{init} has seen the patients of {leaked} validation or test images, which would "
            "flatter every score. Pretrain with --hold-out DATASET and the same seed and shares."
        )
    return start
