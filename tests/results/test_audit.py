import json
import os
import random
from datetime import timedelta

import pytest
import sqlalchemy as sa

from sslvnet.cli.main import main
from sslvnet.errors import UserError
from sslvnet.results.audit.past import as_of
from sslvnet.results.run import now
from sslvnet.results.sql.tables import retakes, visits
from sslvnet.workflows.retract import retract
from sslvnet.workflows.story import story
from tests.grading import send, sheet, visit
from tests.helpers import write_archive
from tests.rows import commit, row


def standing(database):
    with database.connect() as connection:
        lists = (connection.execute(sa.select(table)).mappings() for table in (visits, retakes))
        return [sorted(repr({**r, "screened_at": None}) for r in rows) for rows in lists]


def test_the_list_as_of_any_time_is_the_list_that_stood_then(tmp_path, db):
    out, rng, files, seen = tmp_path / "out", random.Random(1), {}, []
    decisions = ("refer", "review", "ungradable", "no_finding", "no_finding", "failed")
    for night in range(14):
        rows = {}
        for name in rng.sample(range(12), 3):
            who, eye = str(rng.randrange(4)), rng.choice(("left", "right"))
            rows[name] = row(
                f"{name}.jpg", rng.choice(decisions), who, eye, f"c{rng.randrange(20)}"
            )
            if name in files and rng.random() < 0.4:
                rows[name] = files[name] | {"status": rng.choice(("moved", "retracted"))}
        files |= rows
        rules = {"fields": rng.choice((None, 1, 2)), "urgent": rng.choice((None, "amd"))}
        database = commit(out, db, list(rows.values()), **rules)
        seen.append((now(), standing(database)))
        if night % 3 == 1:
            verdict = {"verdict": ("refer", "ungradable")[night % 2]}
            send(out, tmp_path, [sheet(out, tmp_path, db)[0] | verdict], db)
            seen.append((now(), standing(database)))
    assert any("'graded': 1" in text for _, (listed, _) in seen for text in listed)
    for moment, lists in seen:
        assert standing(as_of(database, moment.isoformat())) == lists


def test_times_as_people_give_them(tmp_path):
    database, moment = commit(tmp_path, None, visit("1")), now()
    ahead = f"{moment + timedelta(minutes=30):%F %T}"
    for text, count in {
        f"{moment:%F}": 1,
        f"{moment - timedelta(1):%F}": 0,
        ahead: 1,
        f"{ahead}+01:00": 0,
    }.items():
        assert len(standing(as_of(database, text))[0]) == count
    with pytest.raises(UserError, match="2026-01-31"):
        as_of(database, "yesterday")


def test_a_story_has_every_step(tmp_path, screen, capsys):
    archive, out = tmp_path / "archive", str(tmp_path / "out")
    left, right, *_ = write_archive(archive, 4)
    os.rename(left, wrong := f"{archive}/7_left.jpg")
    model = screen(archive, out)["model_id"]
    os.rename(wrong, left)
    screen(archive, out)
    for verdict in ("no_finding", "refer"):
        send(out, tmp_path, [{"patient": "0", "verdict": verdict, "grader": "Ann"}])
    retract(out, None, [right], "wrong\x1b[2J person")

    told = story(out, patient="0")
    events = [e for e in told["events"] if "worklist" not in e["event"]]
    assert sorted((e["event"], e["uri"]) for e in events[:4]) == [
        ("moved", wrong),
        *(("screened", uri) for uri in (left, right, wrong)),
    ]
    assert [e["to"] for e in events if e["event"] == "moved"] == [left]
    assert [e.get("verdict") for e in events[4:6]] == ["no_finding", "refer"]
    assert (events[6]["event"], events[6]["detail"]) == ("retracted", "wrong\x1b[2J person")
    assert [e["graded"] for e in told["events"] if e["event"] == "worklist"][0] is False
    assert told["models"][model]["thresholds"]["glaucoma"] == 0.5
    assert "left_worklist" in [e["event"] for e in story(out, patient="7")["events"]]

    assert main(["story", out, "--visit", told["visits"][0]["visit_id"], "--json"]) == 0
    kinds = {e["event"] for e in json.loads(capsys.readouterr().out)["events"]}
    assert kinds >= {"screened", "moved", "verdict", "retracted", "worklist"}
    assert main(["story", out, "--patient", "0"]) == 0
    text = capsys.readouterr().out
    assert "grader: Ann" in text and "thresholds" in text and "\x1b" not in text


def test_a_story_is_of_one_patient(tmp_path, db):
    commit(tmp_path, db, visit("5", site="north") + visit("5", "refer", site="south"))
    with pytest.raises(UserError, match="--site"):
        story(str(tmp_path), db, patient="5")
    with pytest.raises(UserError, match="no patient 6"):
        story(str(tmp_path), db, patient="6")
    told = story(str(tmp_path), db, patient="5", site="South")
    assert [each["decision"] for each in told["visits"]] == ["refer"]
    assert told["models"] == {"m": None} and "north" not in str(told)
