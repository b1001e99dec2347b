"""Turn a table's entries into the verdicts that the record lacks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import sqlalchemy as sa

from sslvnet.results.run import now
from sslvnet.results.sql import bulk
from sslvnet.results.sql.tables import verdicts, visits
from sslvnet.results.verdicts.entries import BadRow, Entry
from sslvnet.results.verdicts.matching import Match, Matcher, NoVisit
from sslvnet.results.verdicts.stored import by_patient, read_verdicts
from sslvnet.results.verdicts.verdict import Verdict
from sslvnet.results.visits.decision import EYES
from sslvnet.screening.identity import folded, short_hash

SHEET, TABLE = "sheet", "table"
_FROM_VISIT = ("site", "patient_id", "visit_date", "decision", "camera", "model_id")
_judgement = attrgetter("verdict", "findings")
_words = attrgetter("verdict", "findings", "note", "graded_on")


@dataclass
class Intake:
    news: list[Verdict] = field(default_factory=list)
    changed: int = 0
    """How many of `news` correct an earlier verdict."""
    unchanged: int = 0
    problems: dict[int, str] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)
    """Rows without a visit that do not stop the others."""
    refiled: dict[int, str] = field(default_factory=dict)
    """Rows whose photographs are now another patient's. All three are by row."""


def take_in(connection: sa.Connection, entries: list[Entry], skip_unmatched: bool) -> Intake:
    intake, matcher, matched = Intake(), Matcher(connection, entries), []
    for entry in entries:
        try:
            matched.append((entry, matcher.match(entry)))
        except BadRow as problem:
            # A sheet's row was right when it was written, so there is nothing in it to mend.
            spared = isinstance(problem, NoVisit) and (skip_unmatched or entry.key)
            (intake.left_out if spared else intake.problems)[entry.line] = str(problem)
    patients = {match.photographs[0].patient for _, match in matched}
    known = by_patient(
        read_verdicts(connection, bulk.among(connection, verdicts.c.patient, patients))
    )
    given: dict[str, tuple[int, Verdict]] = {}
    for (entry, _), verdict in zip(matched, _verdicts(connection, matched), strict=True):
        if verdict.source == TABLE:
            # The visit may have had another id when this row was first sent.
            same = (v.verdict_id for v in known[verdict.patient] if _row(v) == _row(verdict))
            verdict.verdict_id = next(same, verdict.verdict_id)
        line, first = given.setdefault(verdict.verdict_id, (entry.line, verdict))
        if _words(first) != _words(verdict):
            intake.problems[entry.line] = (
                f"row {line} says otherwise of the same visit. Name each row's grader or eye."
            )
        elif verdict.photographs is None:
            intake.problems[entry.line] = (
                f"no photograph of the visit is known to show the {entry.eye} eye. "
                "Give both eyes, or leave the eye empty."
            )
    named = {entry.line: entry.key.patient for entry in entries if entry.key}
    for key, (line, verdict) in given.items():
        before = next((each for each in known[verdict.patient] if each.verdict_id == key), None)
        others = (each for each in known[verdict.patient] if each.verdict_id not in given)
        if before and _words(before) == _words(verdict) and not _was_replaced(before, others):
            intake.unchanged += 1
            continue
        if before and _judgement(before) == _judgement(verdict) and verdict.source == TABLE:
            verdict.photographs = before.photographs
        intake.news.append(verdict)
        intake.changed += bool(before)
        if named.get(line, verdict.patient) != verdict.patient:
            intake.refiled[line] = (
                f"its photographs are now those of patient {verdict.patient_id or 'unknown'}"
                f"{f' at {verdict.site}' if verdict.site else ''}, who has the verdict."
            )
    return intake


def unimported(connection: sa.Connection, entries: list[Entry]) -> bool:
    """Whether they say anything that the record lacks. One with no grader may have got any."""
    intake = take_in(connection, entries, skip_unmatched=True)
    theirs = bulk.among(connection, verdicts.c.patient, {v.patient for v in intake.news})
    said = attrgetter("visit_id", "eye", "photographs", "verdict", "findings", "note")
    known = {repr(said(verdict)) for verdict in read_verdicts(connection, theirs)}
    return bool(intake.problems) or any(v.grader or repr(said(v)) not in known for v in intake.news)


def _row(verdict: Verdict) -> tuple[object, ...]:
    return verdict.source, verdict.visit_id, verdict.eye, verdict.graded_on, folded(verdict.grader)


def _was_replaced(verdict: Verdict, others: Iterable[Verdict]) -> bool:
    """By the same row of a sheet with another eye in it, which the grader has now changed back."""
    row = attrgetter("source", "photographs")
    return verdict.source == SHEET and any(
        (row(other), folded(other.grader)) == (row(verdict), folded(verdict.grader))
        and str(other.graded_at) > str(verdict.graded_at)
        for other in others
    )


def _verdicts(connection: sa.Connection, matched: list[tuple[Entry, Match]]) -> Iterator[Verdict]:
    wanted = bulk.among(connection, visits.c.visit_id, {match.visit_id for _, match in matched})
    rows = connection.execute(sa.select(visits.c.visit_id, *visits.c[_FROM_VISIT]).where(wanted))
    of_visit = {key: dict(zip(_FROM_VISIT, cells, strict=True)) for key, *cells in rows}
    eyes, moment = defaultdict(set), now()
    for entry, match in matched:
        eyes[match.visit_id, folded(entry.grader)].add(entry.eye)
    for entry, match in matched:
        grader, patient = folded(entry.grader), match.photographs[0].patient
        # A table that is sent again after a new photograph came must not pass for a new look.
        look = (
            sorted(entry.key.photographs) if entry.key else (match.visit_id, str(entry.graded_on))
        )
        yield Verdict(
            verdict_id=short_hash(patient, look, entry.eye, grader),
            visit_id=match.visit_id,
            patient=patient,
            eye=entry.eye,
            verdict=entry.verdict,
            findings=entry.findings,
            grader=entry.grader,
            note=entry.note,
            graded_at=moment,
            photographs=_covered(entry, match, eyes[match.visit_id, grader] >= set(EYES)),
            graded_on=entry.graded_on,
            source=SHEET if entry.key else TABLE,
            **of_visit.get(match.visit_id, {}),
        )


def _covered(entry: Entry, match: Match, both_eyes: bool) -> list[str] | None:
    """None if the visit has photographs that the row may or may not mean, and no others."""
    # A sheet's row is a whole visit, and its eye says where the findings are.
    if not entry.eye or (entry.key and entry.verdict == "refer" and not both_eyes):
        return sorted({each.name for each in match.photographs})
    eyes = (entry.eye, None) if both_eyes else (entry.eye,)
    names = sorted({each.name for each in match.photographs if each.eye in eyes})
    return names if names or all(each.eye for each in match.photographs) else None
