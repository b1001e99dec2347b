"""A grader's verdict, as the record stores it."""

from dataclasses import dataclass
from datetime import date, datetime

from sslvnet.io.columns import column


@dataclass(slots=True)
class Verdict:
    verdict_id: str = column("A later row with the same id replaces the earlier one in SQL.", "")
    visit_id: str | None = column("In SQL, the visit that now holds the photographs.")
    patient: str = column("The patient's key, as in `results`.", "")
    site: str | None = column("As in the worklist.")
    patient_id: str | None = column("As in the worklist.")
    visit_date: date | None = column("As in the worklist.")
    eye: str | None = column("left or right; null for the whole visit.")
    verdict: str = column("refer, no_finding or ungradable.", "")
    findings: list[str] | None = column("The labels that the grader found.")
    grader: str | None = column("Null when unknown.")
    note: str | None = column("The grader's own words.")
    graded_at: datetime | None = column("When the verdict entered the record.")
    photographs: list[str] | None = column("Each one's content hash, or else its URI.")
    decision: str | None = column("The visit's decision when it was graded.")
    camera: str | None = column("As in the worklist.")
    model_id: str | None = column("As in the worklist.")
    graded_on: date | None = column("The day that the table gave.")
    source: str | None = column("sheet, or table for a programme's own.")
