"""The settings of the jobs that hold a model against labels."""

from dataclasses import dataclass

from sslvnet.model.outputs import REFERABLE
from sslvnet.system.options import DATASET_HELP, MODEL_HELP, option

SENSITIVITY = 0.9
GRAVE = {REFERABLE: 0.98, "glaucoma": 0.95}
"""The shares that must reach a person: of diseased eyes, and of those with a threat to sight."""


@dataclass(frozen=True, kw_only=True)
class EvaluateJob:
    """Measure a model, and write OUT/metrics.json and OUT/index.html."""

    dataset: str = option(DATASET_HELP, positional=True)
    out: str = option("The folder or URL for the figures.")
    model: str | None = option(MODEL_HELP, None)
    include_seen: bool = option(
        "Also score patients that the model was trained or tuned on.", False
    )


@dataclass(frozen=True, kw_only=True)
class CalibrateJob:
    """Fit probabilities and thresholds to your own labels, and write a new bundle."""

    dataset: str = option(DATASET_HELP, positional=True)
    out: str = option("The new bundle's folder or URL.")
    model: str | None = option(MODEL_HELP, None)
    sensitivity: float = option(
        "The share of diseased eyes that must reach a person.", SENSITIVITY, ge=0.5, lt=1
    )
    referable_sensitivity: float = option(
        "The same for referable retinopathy.", GRAVE[REFERABLE], ge=0.5, lt=1
    )
    glaucoma_sensitivity: float = option("The same for glaucoma.", GRAVE["glaucoma"], ge=0.5, lt=1)
