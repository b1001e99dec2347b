from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from sslvnet.cli.main import main
from sslvnet.results.record import Record
from sslvnet.results.verdicts.agreement import agreement_of
from sslvnet.results.verdicts.cases import Case
from sslvnet.results.verdicts.sample import Draw, Draws
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.workflows.verdicts import agreement
from tests.grading import send, sheet, visit
from tests.rows import commit

WRITTEN = datetime(2026, 1, 1, tzinfo=UTC)
"""An undated visit's id, and so its lot, comes from this."""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def population(sick_flagged, well_flagged, sick_cleared, well_cleared, start=0, **more):
    """A patient's ID starts with the truth."""
    kinds = [("s", "refer"), ("w", "refer"), ("s", "no_finding"), ("w", "no_finding")]
    counts = sick_flagged, well_flagged, sick_cleared, well_cleared
    each = [kind for kind, count in zip(kinds, counts, strict=True) for _ in range(count)]
    return [
        row
        for n, (truth, decision) in enumerate(each, start)
        for row in visit(f"{truth}{n}", decision, written_at=WRITTEN, **more)
    ]


def truly(lines):
    return [r | {"verdict": "refer" if r["patient_id"][0] == "s" else "no_finding"} for r in lines]


def cleared(lines):
    return [line for line in lines if line["decision"] == "no_finding"]


def covers(row, name, truth):
    return row[f"{name}_low"] <= truth <= row[f"{name}_high"]


def test_with_every_visit_graded_the_figures_are_the_plain_ones(out, db, tmp_path, capsys):
    rows = population(45, 15, 5, 135, site="North", camera="A")
    commit(out, db, rows)
    send(out, tmp_path, truly({"patient_id": row["patient_id"]} for row in rows[::2]), db)
    found = agreement(str(out), db)
    overall = found["overall"]
    kappa = cohen_kappa_score([1, 0, 1, 0], [1, 1, 0, 0], sample_weight=[45, 15, 5, 135])
    assert (overall["sensitivity"], overall["specificity"]) == (0.9, 0.9)
    assert overall["kappa"] == pytest.approx(kappa, abs=1e-4)
    assert (overall["missed_low"], overall["missed"], overall["missed_high"]) == (5, 5, 5)
    exact = binomtest(45, 50).proportion_ci()
    assert overall["sensitivity_low"] == pytest.approx(exact.low, abs=0.02)
    assert overall["sensitivity_high"] == pytest.approx(exact.high, abs=0.02)
    assert sorted(miss["patient_id"] for miss in found["misses"]) == [
        f"s{n}" for n in range(60, 65)
    ]
    assert found["by_camera"] == [{"camera": "A"} | overall]
    assert main(["verdicts", "agreement", str(out), *["--db", db] * bool(db)]) == 0
    assert "site North" in capsys.readouterr().out


def test_a_repeated_sheet_has_the_same_sample_and_a_larger_one_adds_to_it(out, tmp_path):
    commit(out, None, population(3, 0, 0, 100))
    first = sheet(out, tmp_path)
    assert [line["decision"] for line in first] == ["refer"] * 3 + ["no_finding"] * 20
    assert sheet(out, tmp_path) == first == sheet(out, tmp_path, sample="0")
    send(out, tmp_path, truly(first[:13]))
    assert sheet(out, tmp_path) == first[13:]
    larger = sheet(out, tmp_path, sample="30")
    assert (larger[:10], len(larger)) == (first[13:], 30)


def test_worried_grading_is_listed_but_is_no_sample(out, tmp_path):
    rows = population(40, 10, 10, 390)
    commit(out, None, rows)
    send(out, tmp_path, truly({"patient_id": row["patient_id"]} for row in rows[:120:2]))
    overall = agreement(str(out))["overall"]
    assert (overall["misses"], overall["sampled"], overall["sensitivity"]) == (10, 0, None)
    assert overall["sensitivity_low"] < 0.1
    lines = sheet(out, tmp_path, sample="100%")
    assert agreement(str(out))["overall"]["sensitivity"] is None
    send(out, tmp_path, truly(lines[:50]))
    overall = agreement(str(out))["overall"]
    assert (overall["missed"], overall["sensitivity"]) == (10, 0.8)


def test_sites_sampled_at_different_rates_are_weighted_back(out, tmp_path):
    commit(out, None, population(50, 0, 100, 0, site="a") + population(50, 0, 0, 400, site="b"))
    lines = sheet(out, tmp_path, site="A", sample="80%") + sheet(out, tmp_path, site="b")
    send(out, tmp_path, truly(lines))
    found = agreement(str(out))
    assert [round(row["sensitivity"], 2) for row in found["by_site"]] == [0.33, 1]
    assert found["overall"]["sensitivity"] == 0.5


def test_visits_that_graders_did_not_reach_widen_the_interval(out, tmp_path):
    rows = population(30, 0, 0, 0, risk=0.9) + population(0, 70, 10, 90, start=30, risk=0.6)
    commit(out, None, rows)
    lines = sheet(out, tmp_path, sample="100%", limit=30)
    send(out, tmp_path, truly(lines))
    overall = agreement(str(out))["overall"]
    assert covers(overall, "sensitivity", 30 / 40) and covers(overall, "specificity", 90 / 160)


def test_a_rescreen_does_not_hide_the_misses(out, db, tmp_path):
    rows = population(8, 2, 2, 8)
    commit(out, db, [row | {"model_id": "trial", "decision": "review"} for row in rows])
    commit(out, db, rows)
    send(out, tmp_path, truly(sheet(out, tmp_path, db)), db)
    before = agreement(str(out), db)
    assert (before["overall"]["sensitivity"], before["by_model"][0]["model"]) == (0.8, "m")
    commit(out, db, [row | {"model_id": "new", "decision": "review"} for row in rows])
    assert agreement(str(out), db) == before
    latest = agreement(str(out), db, latest=True)
    assert (latest["overall"]["sensitivity"], latest["misses"]) == (1, [])


def test_most_graders_win_and_a_tie_goes_to_the_referral(out, tmp_path):
    commit(out, None, population(0, 0, 2, 0))
    votes = {"s0": ("refer", "no_finding"), "s1": ("refer", "no_finding", "no_finding")}
    lines = [
        {"patient": name, "verdict": verdict, "grader": f"g{n}"}
        for name, own in votes.items()
        for n, verdict in enumerate(own)
    ]
    send(out, tmp_path, lines)
    found = agreement(str(out))
    assert found["overall"]["misses"] == 1
    assert {m["patient_id"]: m["outvoted"] for m in found["misses"]} == {"s0": False, "s1": True}


@pytest.mark.parametrize("miss_rate", [0.005, 0.08])
def test_the_intervals_cover_a_known_miss_rate(tmp_path, monkeypatch, miss_rate):
    monkeypatch.setattr("sslvnet.results.verdicts.estimate._DRAWS", 2000)
    then = datetime(2026, 1, 1, tzinfo=UTC)
    Draws(Record(str(tmp_path))).add(Draw(then + timedelta(1), None, None, 0.15))
    draws, rng, flagged, found_share = (
        Draws(Record(str(tmp_path))),
        np.random.default_rng(0),
        0.3,
        0.6,
    )
    caught, missed = flagged * found_share, (1 - flagged) * miss_rate
    spared, bothered = 1 - flagged - missed, flagged - caught
    truths = {
        "sensitivity": caught / (caught + missed),
        "specificity": spared / (spared + bothered),
        "kappa": cohen_kappa_score(
            [1, 0, 1, 0], [1, 1, 0, 0], sample_weight=[caught, bothered, missed, spared]
        ),
    }

    def case(name):
        decision = "refer" if rng.random() < flagged else "no_finding"
        made = Case(name, *[None] * 5, decision, None, rng.random(), then, 0)
        sick = rng.random() < (found_share if decision == "refer" else miss_rate)
        worried = sick and rng.random() < 0.3
        if worried * (decision != "refer") or (
            (decision == "refer" or draws.took(made)) and rng.random() < 0.8
        ):
            made.graded, made.verdict = 1, "refer" if sick else "no_finding"
            made.verdicts = [Verdict(source="table" if worried else "sheet")]
        return made

    runs = [
        agreement_of([case(f"{r} {n}") for n in range(1000)], draws)["overall"] for r in range(60)
    ]
    for name, truth in truths.items():
        assert sum(covers(run, name, truth) for run in runs) >= 57
        assert np.mean([run[name] for run in runs]) == pytest.approx(truth, abs=0.02)
        assert np.mean([run[f"{name}_high"] - run[f"{name}_low"] for run in runs]) < 0.3


def test_clearing_nobody_proves_no_perfect_sensitivity(out, tmp_path):
    commit(out, None, population(10, 5, 0, 0))
    send(out, tmp_path, truly(sheet(out, tmp_path)))
    overall = agreement(str(out))["overall"]
    assert (overall["sensitivity"], overall["sensitivity_high"], overall["missed_high"]) == (
        1,
        1,
        0,
    )
    assert overall["sensitivity_low"] == pytest.approx(
        binomtest(10, 10).proportion_ci().low, abs=0.03
    )
