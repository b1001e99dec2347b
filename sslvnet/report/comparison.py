"""One self-contained HTML page for a comparison of two models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sslvnet.inference.prediction import Prediction
from sslvnet.report.render import render
from sslvnet.results.reasons import REASONS

KINDS = {
    "newly_cleared": "Newly cleared",
    "no_longer_referred": "No longer referred",
    "newly_referred": "Newly referred",
    "no_longer_cleared": "No longer cleared",
    "other_decision": "Readable for one model only",
    "other_findings": "Referred for other findings",
}
"""What going from model A to model B can do to a photograph, the most worrying first."""


class Call(NamedTuple):
    decision: str
    reason: str | None
    findings: list[str]
    dr_grade: int | None
    risk: float

    @staticmethod
    def of(said: Prediction) -> "Call":
        findings = [label for label in said.labels if label != "normal"]
        risk = round(said.risk or 0.0, 4)
        return Call(said.decision or "", said.reason, findings, said.dr_grade, risk)


@dataclass(slots=True)
class Change:
    kind: str
    file: str
    site: str | None
    patient: str | None
    eye: str | None
    a: Call
    b: Call
    truth: Sequence[str] | None
    pictures: dict[str, bytes] = field(default_factory=dict)
    """JPEGs: the retina under "", and a map under its model and label, as "A glaucoma"."""


def render_page(report: dict[str, Any], pictured: dict[str, list[Change]]) -> str:
    return render("comparison.html", report=report, pictured=pictured, KINDS=KINDS, REASONS=REASONS)
