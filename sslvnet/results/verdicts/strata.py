"""Weigh the graded visits, so that they stand for all visits and not only for themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sslvnet.results.verdicts.cases import Case
from sslvnet.results.verdicts.sample import CLEARED, Draws
from sslvnet.screening.identity import folded

_NEARLY_ALL = 0.9
"""Visits that graders chose themselves stand for the rest only if they are this share of all."""
_SURELY_SOME = 5


@dataclass(frozen=True)
class Stratum:
    """Visits with one decision, less those that graders found ungradable."""

    cleared: bool
    visits: int
    referred: int
    """By graders, however they came to look at the visit."""
    ungraded: int
    rate: float | None
    """The share that graders would refer, from the visits that are a fair sample."""
    size: float
    """How many equally weighted visits that sample is worth."""


def weights_of(cases: Iterable[Case], draws: Draws) -> dict[str, float]:
    """For each graded visit that is part of a fair sample: how many visits it stands for."""
    cells: dict[tuple[float, str, str, str | None], list[Case]] = defaultdict(list)
    for case in cases:
        chance = draws.chance(case.site, case.screened_at) if case.decision == CLEARED else 1.0
        cells[chance, folded(case.site), case.decision, case.urgency].append(case)
    weights: dict[str, float] = {}
    for (chance, _, decision, _), cell in cells.items():
        if asked := list(filter(draws.took, cell)) if decision == CLEARED else cell:
            # Where the sample could well have been empty, its own size would be a biased divisor.
            stands_for = (
                len(cell) / len(asked) if len(cell) * chance >= _SURELY_SOME else 1 / chance
            )
            weights |= {key: share * stands_for for key, share in _answers(asked).items()}
    return weights


def _answers(asked: list[Case]) -> dict[str, float]:
    """Those that were answered also stand for those that were not."""
    graded = [case for case in asked if case.graded]
    if asked[0].decision != CLEARED or len(graded) >= _NEARLY_ALL * len(asked):
        return {case.visit_id: len(asked) / len(graded) for case in graded}
    # Off the sheet, a sampled visit may have been graded because somebody was worried.
    fair = [case for case in graded if case.from_sheet]
    if not fair:
        return {}
    share = (len(asked) - len(graded) + len(fair)) / len(fair)
    return {case.visit_id: share if case.from_sheet else 1.0 for case in graded}


def strata_of(cases: Sequence[Case], weights: dict[str, float]) -> list[Stratum]:
    """Graders work down the list, so the visits below the last that they reached are kept apart."""
    reached: dict[str, float] = {}
    for case in cases:
        if case.graded:
            reached[case.decision] = min(case.priority, reached.get(case.decision, case.priority))
    groups: dict[tuple[str, bool], list[Case]] = defaultdict(list)
    for case in cases:
        beyond = case.decision != CLEARED and case.priority < reached.get(case.decision, 1e9)
        groups[case.decision, beyond].append(case)
    strata = (_stratum(groups[key], weights) for key in sorted(groups))
    return [stratum for stratum in strata if stratum.visits]


def _stratum(cases: list[Case], weights: dict[str, float]) -> Stratum:
    verdicts = Counter(c.verdict if c.graded or c.verdict == "refer" else None for c in cases)
    visits, referred = len(cases) - verdicts["ungradable"], verdicts["refer"]
    fair = [
        (weights[case.visit_id], case.verdict == "refer")
        for case in cases
        if case.graded and case.verdict != "ungradable" and case.visit_id in weights
    ]
    cleared, ungraded = cases[0].decision == CLEARED, verdicts[None]
    if visits and cleared and ungraded <= (1 - _NEARLY_ALL) * visits:
        return Stratum(cleared, visits, referred, ungraded, referred / (visits - ungraded), 0)
    if not fair:
        return Stratum(cleared, visits, referred, ungraded, None, 0)
    total = sum(weight for weight, _ in fair)
    rate = sum(weight for weight, sick in fair if sick) / total
    size = total**2 / sum(weight**2 for weight, _ in fair)
    return Stratum(cleared, visits, referred, ungraded, rate, size)
