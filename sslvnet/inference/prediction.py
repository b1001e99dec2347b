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
    dr_grade: int | None = None
    """Retinopathy on the international scale, 0 to 4. None when ungradable, or not learned."""
    prob_referable_dr: float | None = None
    """The chance of grade 2 or worse."""
    eye_seen: str | None = None
    """`left` or `right`, from the picture. None when unsure."""
    gradcam: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)
    """A coarse map in 0..1 over the cropped retina, for each disease found."""
