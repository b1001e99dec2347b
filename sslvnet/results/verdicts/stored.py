"""Read verdicts back, and say what they come to when graders differ or change their minds."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from sslvnet.results.sql.tables import verdicts
from sslvnet.results.verdicts.entries import VERDICTS
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.screening.identity import folded


def read_verdicts(connection: sa.Connection, *conditions: Any) -> list[Verdict]:
    """Oldest first."""
    columns = verdicts.c[tuple(field.name for field in fields(Verdict))]
    query = sa.select(*columns).where(*conditions).order_by(*verdicts.c["graded_at", "verdict_id"])
    found = [Verdict(*row) for row in connection.execute(query)]
    for each in found:
        each.findings = json.loads(str(each.findings))
        each.photographs = json.loads(str(each.photographs))
    return found


def by_patient(given: Iterable[Verdict]) -> dict[str, list[Verdict]]:
    patients = defaultdict(list)
    for verdict in given:
        patients[verdict.patient].append(verdict)
    return patients


def opinions(given: Iterable[Verdict], photographs: Collection[str]) -> list[list[Verdict]]:
    """Of one patient's verdicts: each grader's last words on these photographs."""
    last: dict[str, dict[str, list[Verdict]]] = defaultdict(dict)
    for verdict in given:
        for name in verdict.photographs or ():
            if name in photographs:
                own = last[folded(verdict.grader)]
                if name not in own or _when(own[name][0]) < _when(verdict):
                    own[name] = [verdict]
                elif _when(own[name][0]) == _when(verdict):
                    own[name].append(verdict)
    return [
        list({v.verdict_id: v for some in own.values() for v in some}.values())
        for own in last.values()
    ]


def consensus(graders: Iterable[Iterable[Verdict]]) -> str | None:
    """A grader's gravest verdict is their vote. The most votes win, and a tie goes to the graver."""
    votes = Counter(max((v.verdict for v in own), key=VERDICTS.index) for own in graders)
    return max(votes, key=lambda vote: (votes[vote], VERDICTS.index(vote)), default=None)


def _when(verdict: Verdict) -> tuple[Any, ...]:
    return verdict.graded_at, str(verdict.graded_on or "")
