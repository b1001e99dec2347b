from datetime import UTC, date, datetime

from sslvnet.results.sql.queries import Filters
from sslvnet.results.summary import summarise
from tests.grading import send, visit
from tests.rows import commit


def test_counts_and_rates_by_each_grouping(tmp_path, db):
    march = {"visit_date": date(2026, 3, 14), "camera": "A"}
    rows = visit("1", "refer", "ungradable", site="North", **march) + visit(
        "2", site="North", **march
    )
    rows += visit("3", "ungradable", "ungradable", site="north") + visit(
        "4", "review", model_id="n"
    )
    database = commit(tmp_path / "out", db, rows, at=datetime(2026, 5, 31, 23, 30, tzinfo=UTC))
    send(tmp_path / "out", tmp_path, [{"patient": "1", "verdict": "refer"}], db)

    unknown, north = summarise(database, "site", Filters())
    assert (unknown["site"], unknown["review"], unknown["retake_rate"]) == (None, 1, 0)
    assert north == {
        **{"site": "North", "visits": 3, "photographs": 6, "retakes": 2, "graded": 1},
        **{"refer": 1, "review": 0, "ungradable": 1, "no_finding": 1},
        **{"referral_rate": 1 / 3, "retake_rate": 2 / 3, "clearing_rate": 1 / 3},
    }
    for by, expected in {
        "camera": {None: 2, "A": 2},
        "month": {"2026-03": 2, "2026-05": 2},
        "model": {"m": 3, "n": 1},
    }.items():
        assert {row[by]: row["visits"] for row in summarise(database, by, Filters())} == expected
    assert summarise(database, "site", Filters(since=date(2026, 6, 1))) == []
