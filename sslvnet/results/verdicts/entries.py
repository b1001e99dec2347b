"""Read the rows of a sheet, or of a programme's own table, as graders write them."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache

from sslvnet.errors import UserError
from sslvnet.io.dates import column_dates
from sslvnet.io.tables import BLANKS, EYE_WORDS, Row, read_table
from sslvnet.results.verdicts.key import SheetKey, read_key
from sslvnet.results.visits.decision import EYES
from sslvnet.screening.identity import HEADINGS

VERDICTS = ("no_finding", "ungradable", "refer")
"""The gravest last."""
RETINOPATHY = "diabetic_retinopathy"
GRADES = {f"dr_grade_{grade}": grade for grade in range(5)}
"""A grade is stored among the findings."""

_COLUMNS = {name: HEADINGS[name] for name in ("site", "issuer", "patient_id", "visit_date", "eye")}
_COLUMNS |= {
    "verdict": ("verdict",),
    "findings": ("findings", "finding"),
    "dr_grade": ("dr_grade", "retinopathy_grade"),
    "grader": ("grader", "graded_by"),
    "note": ("note", "notes", "comment", "comments"),
    "graded_on": ("graded_on", "graded_at", "date_graded", "grading_date"),
    "sheet_key": ("sheet_key",),
    "worst_image": ("worst_image",),
}
_VERDICT_WORDS = (
    dict.fromkeys(("refer", "referred", "referral", "referable"), "refer")
    | dict.fromkeys(("no_finding", "no_findings", "normal", "healthy"), "no_finding")
    | dict.fromkeys(("ungradable", "ungradeable", "not_gradable", "unassessable"), "ungradable")
)
_FINDING_WORDS = {"dr": RETINOPATHY, "armd": "amd", "age_related_macular_degeneration": "amd"}


@dataclass(slots=True)
class Entry:
    """One verdict, not yet matched with its visit."""

    line: int
    key: SheetKey | None
    site: str | None
    patient_id: str | None
    visit_date: date | None
    eye: str | None
    verdict: str
    findings: list[str]
    grader: str | None
    note: str | None
    graded_on: date | None


@dataclass
class Entries:
    entries: list[Entry] = field(default_factory=list)
    rows: int = 0
    blank: int = 0
    problems: dict[int, str] = field(default_factory=dict)
    """By row."""


class BadRow(Exception):
    """The message says what is wrong with a row, and how to mend it."""


def read_entries(location: str, diseases: Collection[str], grader: str | None = None) -> Entries:
    """`grader` is for the rows that name none."""
    rows = list(read_table(location, _COLUMNS, ("verdict",)))
    if rows and rows[0].cells.keys().isdisjoint(("sheet_key", "patient_id")):
        raise UserError(f"{location} has neither a 'sheet_key' nor a 'patient_id' column.")
    if rows and rows[0].cells.keys() >= {"worst_image", "findings"}:
        raise UserError(
            f"{location} is an export of the worklist, so its findings are the model's. "
            "Delete its worst_image column once they are the grader's, or use `verdicts sheet`."
        )
    dates = {
        # A spreadsheet rewrites a sheet's dates as it likes, and the key does without them.
        "visit_date": _dates([r for r in rows if not _text(r, "sheet_key")], "visit_date"),
        "graded_on": _dates(rows, "graded_on"),
    }
    read, known = Entries(rows=len(rows)), tuple(diseases)
    for row in rows:
        try:
            entries = list(_entries(row, dates, known, grader))
        except BadRow as problem:
            read.problems[row.line] = str(problem)
        else:
            read.entries += entries
            read.blank += not entries
    return read


def _dates(rows: list[Row], column: str) -> dict[str, date | None]:
    texts = {text for row in rows if (text := _text(row, column))}
    return column_dates(texts, rows[0].source, column) if texts else {}


def _entries(
    row: Row,
    dates: dict[str, dict[str, date | None]],
    diseases: tuple[str, ...],
    grader: str | None,
) -> Iterator[Entry]:
    def day(column: str) -> date | None:
        if (text := _text(row, column)) and not dates[column][text]:
            raise BadRow(f"{column} is '{text}'. Write it year first, as 2026-01-31.")
        return dates[column].get(text or "")

    findings = list(_findings(_text(row, "findings"), _text(row, "dr_grade"), diseases))
    found = [name for name in findings if name not in GRADES]
    if not (said := _text(row, "verdict")):
        if findings:
            raise BadRow("it has findings but no verdict. Fill the verdict in.")
        return
    if not (verdict := _VERDICT_WORDS.get(_word(said))):
        raise BadRow(f"verdict is '{said}'. Use refer, no_finding or ungradable.")
    if found and verdict != "refer":
        raise BadRow(f"the verdict is {verdict}, yet it finds {found[0]}. Change one of them.")
    key = read_key(text) if (text := _text(row, "sheet_key")) else None
    if text and not key:
        raise BadRow("its sheet_key was changed. Copy the cell from the sheet as it was written.")
    if not (key or _text(row, "patient_id")):
        raise BadRow("it names no patient. Fill patient_id in.")
    entry = Entry(
        line=row.line,
        key=key,
        site=_text(row, "issuer") or _text(row, "site"),
        patient_id=_text(row, "patient_id"),
        visit_date=None if key else day("visit_date"),
        eye=None,
        verdict=verdict,
        findings=findings,
        grader=_text(row, "grader") or grader,
        note=row.cells.get("note") or None,
        graded_on=day("graded_on"),
    )
    if (eye := _text(row, "eye")) is None:
        yield entry
    else:
        yield from (replace(entry, eye=each) for each in _eyes(eye))


def _text(row: Row, column: str) -> str | None:
    text = row.cells.get(column, "")
    return None if text.lower() in BLANKS else text


@lru_cache(1024)
def _word(text: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")


def _eyes(text: str) -> tuple[str, ...]:
    word = _word(text).removesuffix("_eyes").removesuffix("_eye")
    if word in ("both", "ou"):
        return EYES
    if word not in EYE_WORDS:
        raise BadRow(f"eye is '{text}'. Use left, right, both, or an empty cell for the visit.")
    return (EYE_WORDS[word],)


@lru_cache(1024)
def _findings(text: str | None, grade: str | None, diseases: tuple[str, ...]) -> tuple[str, ...]:
    words = filter(None, map(_word, re.split(r"[,;|/+&\n]| and ", text or "")))
    names = {_FINDING_WORDS.get(word, word) for word in words}
    names -= {word for word, verdict in _VERDICT_WORDS.items() if verdict == "no_finding"}
    if unknown := names.difference(diseases, GRADES):
        raise BadRow(
            f"'{min(unknown)}' is no finding. Choose from {', '.join(diseases)}; "
            "other words go in the note."
        )
    if grade:
        if not re.fullmatch(r"[0-4]([.,]0+)?([eE][+-]?0+)?", grade):
            raise BadRow(f"dr_grade is '{grade}'. Use 0 to 4, or an empty cell for unknown.")
        names.add(f"dr_grade_{grade[0]}")
    grades = {GRADES[name] for name in names if name in GRADES}
    if len(grades) > 1 or (grades == {0} and RETINOPATHY in names):
        raise BadRow("its retinopathy grade contradicts its findings. Change one of them.")
    return tuple(sorted(names | ({RETINOPATHY} if any(grades) else set())))
