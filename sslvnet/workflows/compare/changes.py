"""The photographs on which two models disagree, the most worrying first."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sslvnet.imaging.overlay import overlay, to_jpeg
from sslvnet.inference.gate import NOT_FUNDUS
from sslvnet.io.spreadsheet import as_spreadsheet_text
from sslvnet.report.comparison import KINDS, Call, Change
from sslvnet.workflows.compare.scoring import Seen

PICTURED = dict.fromkeys(KINDS, 40) | {"newly_cleared": 200}


class Changes:
    def __init__(self) -> None:
        self.pairs: Counter[tuple[str, str]] = Counter()
        """Photographs by the two decisions."""
        self._found: dict[str, list[Change]] = {kind: [] for kind in KINDS}
        self._pictured: dict[str, list[Change]] = {kind: [] for kind in KINDS}

    def add(self, seen: Seen, file: str, truth: Sequence[str] | None) -> None:
        """`truth` holds the labels that a dataset gives the photograph."""
        a, b = map(Call.of, seen.predictions)
        self.pairs[a.decision, b.decision] += 1
        if not (kind := kind_of(a, b)):
            return
        row = seen.row
        change = Change(kind, file, row.site, row.patient_id, row.eye, a, b, truth)
        self._found[kind].append(change)
        pictured = self._pictured[kind]
        pictured.append(change)
        pictured.sort(key=_worry)
        if len(pictured) > PICTURED[kind]:
            (dropped := pictured.pop()).pictures = {}
            if dropped is change:
                return
        change.pictures = _pictures(seen)

    def counts(self) -> dict[str, int]:
        return {kind: len(found) for kind, found in self._found.items()}

    def pictured(self) -> dict[str, list[Change]]:
        return self._pictured

    def as_csv(self) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text)
        sides = (f"{name}_{side}" for side in "ab" for name in Call._fields)
        writer.writerow(["change", "file", "site", "patient_id", "eye", *sides, "labelled"])
        for found in self._found.values():
            for c in sorted(found, key=_worry):
                cells = c.kind, c.file, c.site, c.patient, c.eye, *c.a, *c.b, c.truth
                writer.writerow(map(_cell, cells))
        return text.getvalue().encode("utf-8-sig")


def kind_of(a: Call, b: Call) -> str | None:
    """The first of `KINDS` that fits."""
    if a.decision == b.decision:
        changed = a.decision == "refer" and set(a.findings) != set(b.findings)
        regraded = a.decision == "refer" and None not in (a.dr_grade, b.dr_grade)
        return "other_findings" if changed or (regraded and a.dr_grade != b.dr_grade) else None
    if b.decision == "no_finding":
        return "newly_cleared"
    if "refer" in (a.decision, b.decision):
        return "no_longer_referred" if a.decision == "refer" else "newly_referred"
    return "no_longer_cleared" if a.decision == "no_finding" else "other_decision"


def _worry(change: Change) -> tuple[Any, ...]:
    """Labelled disease comes first, then referrals, then the higher risk."""
    diseased = any(label != "normal" for label in change.truth or ())
    referred = "refer" in (change.a.decision, change.b.decision)
    return not diseased, not referred, -max(change.a.risk, change.b.risk), change.file


def _pictures(seen: Seen) -> dict[str, bytes]:
    """By caption: the retina, and the map of a finding that only one model made."""
    a, b = seen.predictions
    # What is no retina may be a screenshot full of names.
    if seen.pixels is None or a.reason == b.reason == NOT_FUNDUS:
        return {}
    pictures = {"": to_jpeg(seen.pixels, seen.aspect)}
    for side, own, other in (("A", a, b), ("B", b, a)):
        for label in (label for label in own.gradcam if label not in other.gradcam):
            tinted = overlay(seen.pixels, own.gradcam[label])
            return pictures | {f"{side} {label}": to_jpeg(tinted, seen.aspect)}
    return pictures


def _cell(value: Any) -> Any:
    value = ", ".join(value) if isinstance(value, list | tuple) else value
    return as_spreadsheet_text(value) if isinstance(value, str) else value
