"""What the model says about one file."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Prediction:
    uri: str = ""
    status: str = "screened"
    reason: str | None = None
    decision: str | None = None
    labels: list[str] = field(default_factory=list)
    probabilities: dict[str, float] = field(default_factory=dict)
    uncertainties: dict[str, float] = field(default_factory=dict)
    """The variance of each probability under MC dropout."""
    uncertainty: float | None = None
    risk: float | None = None
    quality: float | None = None
    gradcam: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)
    """A coarse map in 0..1 over the cropped retina, for each disease found."""
