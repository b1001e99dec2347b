"""Batch screening of retinal photographs."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sslvnet.inference.predictor import Predictor

__version__ = "0.4.0"


def load_model(
    bundle: str | os.PathLike[str] | None = None, *, device: str | None = None
) -> "Predictor":
    """A predictor for the bundle at a folder or URL; by default, the one in the package."""
    from sslvnet.inference.predictor import Predictor
    from sslvnet.model.bundle import read_bundle

    return Predictor(read_bundle(bundle), device=device)
