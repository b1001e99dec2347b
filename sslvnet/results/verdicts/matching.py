"""Find the visit, and the photographs, that each row of a table speaks of."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from typing import NamedTuple

import sqlalchemy as sa

from sslvnet.results.patients import at_site, place_of
from sslvnet.results.sql import bulk
from sslvnet.results.sql.tables import results
from sslvnet.results.verdicts.entries import BadRow, Entry
from sslvnet.results.verdicts.key import SheetKey, fingerprint
from sslvnet.results.verdicts.photographs import Photograph, read_photographs
from sslvnet.results.visits.grouping import NEAR

_LONGEST_NUMBER = 15
"""The digits that a spreadsheet keeps."""


class Match(NamedTuple):
    visit_id: str
    photographs: list[Photograph]


class NoVisit(BadRow):
    """The row is well written, but no visit answers to it."""


class Matcher:
    def __init__(self, connection: sa.Connection, entries: Sequence[Entry]) -> None:
        def read(column: sa.Column[str], texts: Iterable[str | None]) -> list[Photograph]:
            return read_photographs(connection, bulk.among(connection, column, texts))

        typed = {entry.patient_id for entry in entries if entry.patient_id and not entry.key}
        self._keeps_zeros = any(re.fullmatch(r"0\d+", text) for text in typed)
        self._by_id: dict[str | None, list[Photograph]] = defaultdict(list)
        for photograph in read(results.c.patient_id, {s for t in typed for s in self._spelled(t)}):
            if photograph.counts:
                self._by_id[photograph.patient_id].append(photograph)

        self._by_patient: dict[str, list[Photograph]] = defaultdict(list)
        for photograph in read(results.c.patient, {e.key.patient for e in entries if e.key}):
            self._by_patient[photograph.patient].append(photograph)
        self._sheet_ids = {own[-1].patient_id for own in self._by_patient.values()}
        left = {
            content
            for own in self._by_patient.values()
            for content in {p.content_hash for p in own if p.status == "screened"}
            - {p.content_hash for p in own if p.counts or p.status == "retracted"}
        }
        self._moved: dict[str, list[Photograph]] = defaultdict(list)
        for photograph in read(results.c.content_hash, left):
            if photograph.counts:
                self._moved[photograph.name].append(photograph)

    def match(self, entry: Entry) -> Match:
        return self._by_key(entry, entry.key) if entry.key else self._by_patient_and_date(entry)

    def _by_key(self, entry: Entry, key: SheetKey) -> Match:
        """The verdict follows the photographs that the sheet named, wherever they are now."""
        seen = [p for p in self._by_patient[key.patient] if fingerprint(p.name) in key.photographs]
        text = entry.patient_id
        if seen and text and text in self._sheet_ids and not _may_be(text, seen[0].patient_id):
            raise BadRow(
                f"its sheet_key is another patient's than {text}'s. "
                "Were some columns sorted without the others?"
            )
        standing = [p for p in seen if p.counts]
        standing += [p for name in {p.name for p in seen} for p in self._moved.get(name, ())]
        if not standing:
            raise NoVisit("its photographs are no longer on the worklist.")
        names = {photograph.name for photograph in standing}
        whole = [m for m in _visits(standing) if {p.name for p in m.photographs} == names]
        if len(whole) != 1:
            raise NoVisit("its photographs are now in several visits. Grade those on a new sheet.")
        return whole[0]

    def _by_patient_and_date(self, entry: Entry) -> Match:
        own = [p for text in self._spelled(entry.patient_id or "") for p in self._by_id[text]]
        who = f"patient {entry.patient_id}"
        if entry.site:
            own, who = at_site(own, entry.site), f"{who} at {entry.site}"
        if not own:
            raise NoVisit(f"{who} is not on the worklist.")
        visits = _visits(own)
        if day := entry.visit_date:
            dated = [visit for visit in visits if _date(visit) == day]
            visits = dated or [visit for visit in visits if _was_written_near(visit, day)]
            if not visits:
                days = sorted({str(_date(visit) or "no date") for visit in _visits(own)})
                raise NoVisit(
                    f"{who} has no visit on {day}, only with {', '.join(days)}. "
                    "For a patient's only visit, the date may be left empty."
                )
        if len(visits) > 1:
            raise BadRow(_ambiguity(who, [visit.photographs[0] for visit in visits], day))
        return visits[0]

    def _spelled(self, text: str) -> list[str]:
        """The IDs that a cell may have held before a spreadsheet saved it."""
        plain = re.sub(r"^'(?=[=+\-@])", "", text)
        plain = number[1] if (number := re.fullmatch(r"(\d+)[.,]0+", plain)) else plain
        return list(
            dict.fromkeys((text, plain, *([] if self._keeps_zeros else _with_zeros(plain))))
        )


def _may_be(text: str, patient_id: str | None) -> bool:
    return patient_id == text or patient_id in _with_zeros(text)


def _with_zeros(text: str) -> list[str]:
    widths = range(len(text) + 1, _LONGEST_NUMBER + 1) if text.isdecimal() else ()
    return [text.zfill(width) for width in widths]


def _visits(photographs: Iterable[Photograph]) -> list[Match]:
    visits: dict[str, list[Photograph]] = defaultdict(list)
    for photograph in photographs:
        visits[photograph.visit_id or ""].append(photograph)
    return [Match(*visit) for visit in visits.items()]


def _date(visit: Match) -> date | None:
    return next((p.visit_date for p in visit.photographs if p.visit_date), None)


def _was_written_near(visit: Match, day: date) -> bool:
    """Otherwise last year's verdict could close this year's undated visit."""
    near = (abs(p.written_at.date() - day) <= NEAR for p in visit.photographs)
    return _date(visit) is None and any(near)


def _ambiguity(who: str, visits: Collection[Photograph], day: date | None) -> str:
    if len(ids := sorted({visit.patient_id or "" for visit in visits})) > 1:
        return f"{who} may be {' or '.join(ids)}. Save the IDs as text, with their leading zeros."
    if len({visit.patient for visit in visits}) > 1:
        places = " and ".join(sorted(set(map(place_of, visits))))
        return f"{who} is at {places}. Name the site in a site column."
    remedy = "Grade them on a sheet" if day else "Give the visit_date, or grade them on a sheet"
    return f"{who} has {len(visits)} visits that fit. {remedy}."
