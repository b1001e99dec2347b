"""Sensitivity, specificity and kappa from weighted strata, with 95% intervals.

All three rise as graders refer more of the visits that the model passed on, and fewer of those that
it cleared. So each limit is a quantile over draws from every stratum's Clopper-Pearson distribution
on that side. It holds with no miss in the sample, where a bootstrap would claim certainty.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sslvnet.evaluation.metrics import ratio
from sslvnet.results.verdicts.strata import Stratum

FIGURES = ("sensitivity", "specificity", "kappa", "missed")
_DRAWS, _TAIL = 20_000, 0.025


class Estimate(NamedTuple):
    """NaN where the verdicts cannot tell."""

    value: float
    low: float
    high: float


def estimate(strata: Sequence[Stratum]) -> dict[str, Estimate]:
    """`missed` is how many of the cleared visits graders would refer."""
    if not strata:
        return dict.fromkeys(FIGURES, Estimate(np.nan, np.nan, np.nan))
    rng = np.random.default_rng(0)
    rates = np.array([[_rate(each, strata)] for each in strata])
    point = _figures(strata, np.array([[each.visits] for each in strata]), rates)
    # That no visit was cleared, or none passed on, does not prove that none would be.
    absent = {True, False} - {each.cleared for each in strata}
    padded = [*strata, *(Stratum(cleared, 1, 0, 1, None, 0) for cleared in absent)]
    mix = rng.gamma([[each.visits] for each in padded], size=(len(padded), _DRAWS))
    worst, best = (
        _figures(padded, mix, np.array([_draw(s, s.cleared == bad, rng) for s in padded]))
        for bad in (True, False)
    )
    best["missed"], worst["missed"] = worst["missed"], best["missed"]
    found = {
        name: Estimate(
            float(point[name][0]),
            _limit(worst[name], _TAIL, -1.0 if name == "kappa" else 0.0),
            _limit(best[name], 1 - _TAIL, 1.0),
        )
        for name in FIGURES
    }
    least = sum(s.referred for s in strata if s.cleared)
    most = least + sum(s.ungraded for s in strata if s.cleared)
    return found | {"missed": Estimate(*np.clip(found["missed"], least, most).tolist())}


def _rate(stratum: Stratum, strata: Sequence[Stratum]) -> float:
    """Visits that graders have not reached borrow the rate of those that they have."""
    rate = stratum.rate
    alike = [(s.rate, s.visits) for s in strata if s.rate is not None and not s.cleared]
    if rate is None and alike and not stratum.cleared:
        rate = sum(each * visits for each, visits in alike) / sum(visits for _, visits in alike)
    if rate is None:
        return np.nan
    least, most = stratum.referred, stratum.referred + stratum.ungraded
    return float(np.clip(rate, least / stratum.visits, most / stratum.visits))


def _draw(stratum: Stratum, upper: bool, rng: np.random.Generator) -> np.ndarray:
    """From the sample or, where that says less, from the ungraded visits all going one way."""
    choices = [(float(stratum.referred + stratum.ungraded * upper), float(stratum.visits))]
    if stratum.rate is not None and stratum.size:
        choices.append((stratum.rate * stratum.size, stratum.size))
    draws = [
        rng.beta(max(hits + upper, 1e-9), max(size - hits + (not upper), 1e-9), _DRAWS)
        for hits, size in choices
    ]
    if upper:
        tightest = min(draws, key=lambda each: float(np.quantile(each, 1 - _TAIL)))
        return np.maximum(tightest, stratum.referred / stratum.visits)
    tightest = max(draws, key=lambda each: float(np.quantile(each, _TAIL)))
    return np.minimum(tightest, (stratum.referred + stratum.ungraded) / stratum.visits)


def _figures(
    strata: Sequence[Stratum], visits: np.ndarray, rates: np.ndarray
) -> dict[str, np.ndarray]:
    """`visits` and `rates` are (strata, draws)."""
    cleared = np.array([each.cleared for each in strata])
    sick, well = visits * rates, visits * (1 - rates)
    tp, fp, fn, tn = (kind[side].sum(0) for side in (~cleared, cleared) for kind in (sick, well))
    return {
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "kappa": ratio(2 * (tp * tn - fn * fp), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
        "missed": fn,
    }


def _limit(draws: np.ndarray, share: float, undefined: float) -> float:
    return float(np.quantile(np.nan_to_num(draws, nan=undefined), share))
