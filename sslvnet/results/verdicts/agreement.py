"""How far graders agree with the model: overall, by site, camera and model, and miss by miss."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sslvnet.results.verdicts.cases import Case
from sslvnet.results.verdicts.estimate import estimate
from sslvnet.results.verdicts.sample import CLEARED, Draws
from sslvnet.results.verdicts.strata import strata_of, weights_of
from sslvnet.screening.identity import folded

GROUPS = {"site": "site", "camera": "camera", "model": "model_id"}


def agreement_of(cases: Sequence[Case], draws: Draws) -> dict[str, Any]:
    weights = weights_of(cases, draws)
    found: dict[str, Any] = {"overall": _figures(cases, weights)}
    for by, column in GROUPS.items():
        groups = defaultdict(list)
        for case in cases:
            groups[folded(getattr(case, column))].append(case)
        found[f"by_{by}"] = [
            {by: getattr(own[0], column)}
            | (found["overall"] if len(groups) == 1 else _figures(own, weights))
            for _, own in sorted(groups.items())
        ]
    missed = [case for case in cases if _is_miss(case)]
    missed.sort(key=lambda case: (case.screened_at.timestamp(), case.visit_id), reverse=True)
    return found | {"misses": [_miss(case, weights) for case in missed]}


def _figures(cases: Sequence[Case], weights: dict[str, float]) -> dict[str, Any]:
    cleared = [case for case in cases if case.decision == CLEARED]
    figures: dict[str, Any] = {
        "visits": len(cases),
        "graded": sum(bool(case.graded) for case in cases),
        "cleared": len(cleared),
        "cleared_graded": sum(bool(case.graded) for case in cleared),
        "sampled": sum(case.visit_id in weights for case in cleared),
        "misses": sum(case.verdict == "refer" for case in cleared),
        "cleared_ungradable": sum(case.verdict == "ungradable" for case in cleared),
    }
    for name, found in estimate(strata_of(cases, weights)).items():
        value, low, high = (None if math.isnan(each) else round(each, 4) for each in found)
        figures |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return figures


def _is_miss(case: Case) -> bool:
    """One grader's word is enough to be listed, even if others outvoted it."""
    return case.decision == CLEARED and any(v.verdict == "refer" for v in case.verdicts)


def _miss(case: Case, weights: dict[str, float]) -> dict[str, Any]:
    referring = [verdict for verdict in case.verdicts if verdict.verdict == "refer"]
    names = ("site", "patient_id", "visit_date", "camera", "model_id", "visit_id")
    return {name: getattr(case, name) for name in names} | {
        "findings": sorted({name for verdict in referring for name in verdict.findings or ()}),
        "graders": sorted({verdict.grader for verdict in referring if verdict.grader}),
        "outvoted": case.verdict != "refer",
        "sampled": case.visit_id in weights,
    }
