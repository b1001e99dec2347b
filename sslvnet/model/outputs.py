"""What a network's logits mean, and how each is calibrated and decided."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

LABELS = (
    "normal",
    "diabetic_retinopathy",
    "glaucoma",
    "cataract",
    "amd",
    "hypertension",
    "myopia",
    "other",
)
"""The default labels. Every model starts with these, and may add more."""
DISEASES = LABELS[1:]
ODIR_CODES = tuple("NDGCAHMO")
NORMAL = LABELS.index("normal")
RETINOPATHY = LABELS.index("diabetic_retinopathy")

GRADES = ("dr_grade_2", "dr_grade_3", "dr_grade_4")
"""Retinopathy of that grade or worse. The retinopathy label itself is grade 1 or worse."""
REFERABLE = GRADES[0]
RIGHT_EYE = "right_eye"

Kind = Literal["label", "grade", "eye"]


def title(label: str) -> str:
    return "AMD" if label == "amd" else label.replace("_", " ").capitalize()


def kind_of(name: str) -> Kind:
    return "grade" if name in GRADES else "eye" if name == RIGHT_EYE else "label"


def check_names(names: tuple[str, ...]) -> None:
    """The default labels, any further labels, then the grades and the eye if there are any."""
    labels = tuple(name for name in names if kind_of(name) == "label")
    if labels[: len(LABELS)] != LABELS:
        raise ValueError(f"the labels must start with {', '.join(LABELS)}, in that order")
    for name in labels:
        if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or labels.count(name) > 1:
            raise ValueError(f"the label '{name}' must stand once, in lower_case_with_underscores")
    if names[len(labels) :] not in ((), GRADES, (RIGHT_EYE,), (*GRADES, RIGHT_EYE)):
        raise ValueError(f"after the labels come {', '.join(GRADES)}, then {RIGHT_EYE}")


@dataclass(frozen=True, kw_only=True)
class Output:
    """One logit. Its probability is `sigmoid(scale * logit + shift)`."""

    name: str
    kind: Kind
    learned: bool = True
    """False for a label with no training cases, which then gets no probability."""
    scale: float = 1.0
    shift: float = 0.0
    threshold: float = 0.5
    """A label or grade is called from this probability. An eye's side is named from it."""
    clear_below: float = 1.0
    """From this probability, an eye is never `no_finding`."""

    @staticmethod
    def uncalibrated(name: str, learned: bool = True) -> "Output":
        kind = kind_of(name)
        return Output(
            name=name, kind=kind, learned=learned, threshold=0.99 if kind == "eye" else 0.5
        )

    def __post_init__(self) -> None:
        if self.kind != kind_of(self.name):
            raise ValueError(f"the output '{self.name}' cannot be of kind '{self.kind}'")
        if not (self.scale > 0 and 0 <= self.threshold <= 1 and abs(self.shift) < float("inf")):
            raise ValueError(f"the output '{self.name}' has an impossible calibration")


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """How logits become probabilities, labels and decisions."""

    outputs: tuple[Output, ...]
    """In the order of the network's logits."""
    clear_below: float = 0.0
    """Only a risk under this can be `no_finding`."""
    uncertainty_measure: str = "variance"

    def __post_init__(self) -> None:
        check_names(self.names)

    @staticmethod
    def uncalibrated(names: tuple[str, ...] = LABELS) -> "OperatingPoint":
        return OperatingPoint(outputs=tuple(map(Output.uncalibrated, names)))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(output.name for output in self.outputs)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(output.name for output in self.outputs if output.kind == "label")

    @property
    def thresholds(self) -> list[float]:
        """Of the labels."""
        return [output.threshold for output in self.outputs if output.kind == "label"]

    @property
    def learned(self) -> list[bool]:
        """Of the labels."""
        return [output.learned for output in self.outputs if output.kind == "label"]

    def with_output(self, name: str, **changes: Any) -> "OperatingPoint":
        changed = (replace(o, **changes) if o.name == name else o for o in self.outputs)
        return replace(self, outputs=tuple(changed))
