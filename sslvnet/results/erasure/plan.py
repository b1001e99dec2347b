"""What one erasure removes. It is written down first, so that a killed one can be finished."""

import json
import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.results.record import Record
from sslvnet.results.run import Run
from sslvnet.results.verdicts.verdict import Verdict

ERASED = "[erased]"
Place = tuple[int, str]
"""A row's part and URI."""


def whole_word(text: str) -> str:
    return rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"


@dataclass(kw_only=True)
class Plan:
    number: int
    patient: str
    patient_id: str
    site: str | None
    """As the command gave it."""
    id_is_telling: bool
    """Whether the ID can mean nothing else where it stands in a text."""
    last_part: int
    rows: list[Place]
    reworded: list[Place]
    """Others' rows, whose `detail` may name the patient."""
    uncovered: list[tuple[int, str, str]]
    """Others' old rows that would be a file's last again, with the time that each was replaced."""
    patients: list[str]
    """All under whom the erased rows were ever filed."""
    contents: list[str]
    uris: list[str]
    """These two are what no remaining result needs."""
    pictures: list[str]
    """Below OUT."""
    runs: list[str]
    marks: list[str]
    had_report: bool

    @cached_property
    def _words(self) -> re.Pattern[str]:
        words = [*self.uris, *self.contents, *[self.patient_id] * self.id_is_telling]
        ordered = sorted(words, key=len, reverse=True)
        return re.compile("|".join(map(whole_word, ordered)) or "(?!)", re.IGNORECASE)

    def reword(self, text: str | None) -> str | None:
        return text and self._words.sub(ERASED, text)

    def run_without(self, run: Run) -> Run:
        problems = [self._words.sub(ERASED, problem) for problem in run.problems]
        return replace(run, problems=problems, archive=self._words.sub(ERASED, run.archive))

    def verdict_without(self, verdict: Verdict) -> Verdict | None:
        """Another's verdict stays, less any photograph that had been misfiled with theirs."""
        gone = (*self.contents, *self.uris)
        kept = [name for name in verdict.photographs or () if name not in gone]
        if verdict.patient == self.patient or (verdict.photographs and not kept):
            return None
        return replace(verdict, photographs=kept, note=self.reword(verdict.note))

    def save(self, record: Record) -> None:
        storage.write(record.erasing, json.dumps(asdict(self)).encode(), drafts=record.state)


def unfinished_plan(record: Record) -> Plan | None:
    try:
        return Plan(**json.loads(storage.read(record.erasing)))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise UserError(f"{record.erasing} is damaged. Restore OUT from a backup.") from error
