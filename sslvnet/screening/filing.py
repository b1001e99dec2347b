"""Give the workers' rows their identity, and decide which of them are news.

A file's bytes decide its scores. Its name, tags and manifest decide whose they are.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np

from sslvnet.io import storage
from sslvnet.screening.absent import Absent
from sslvnet.screening.erased import Erased, marks_of
from sslvnet.screening.identity import (
    FIELDS,
    Identities,
    filed_as,
    identity_of,
    merged,
    naming,
)
from sslvnet.screening.ledger import contents, has_status, look_up, size_in, small_hashes
from sslvnet.screening.row import FILE_COLUMNS, KNOWN, SCHEMA, Row, pictures_of

_SCORES = [name for name in SCHEMA.names if name not in FILE_COLUMNS]


@dataclass
class Filed:
    news: list[Row] = field(default_factory=list)
    versions: list[Row] = field(default_factory=list)
    """Files that say nothing new but their change stamp."""
    erased_marks: list[str] = field(default_factory=list)
    erased_pictures: list[str] = field(default_factory=list)
    """Drawn before the file proved to be an erased patient's."""
    counts: Counter[str] = field(default_factory=Counter)
    """By the names of a run's counts."""
    newly_lost: int = 0
    """Files that could not be read, and were not known to be so."""


@dataclass(kw_only=True)
class Clerk:
    run_id: str
    model_id: str
    scores: tuple[np.ndarray, np.ndarray]
    """From `standing_scores`."""
    absent: Absent
    identities: Identities
    erased: Erased
    forget: bool
    """Whether a file that no manifest or pattern covers loses what an earlier one said."""

    def file(self, rows: list[Row]) -> Filed:
        ledger, filed, moment = self.absent.ledger, Filed(), datetime.now(UTC)
        places = ledger.places([row.uri for row in rows])
        keys, last = contents(row.content_hash for row in rows), ledger.rows[places]
        same_bytes = (last["content"] == keys) & (keys != 0) & ~has_status(last, "moved", "gone")
        sources = np.where([row.status == KNOWN for row in rows], look_up(*self.scores, keys), -1)
        stored = ledger.fetch([*places[same_bytes], *sources[sources >= 0]])
        former_names, rulings = self.absent.former_names(keys), self._rulings(keys)
        replaced, ended = [], []
        filed.counts["pending"] = -len(rows)
        for n, row in enumerate(rows):
            counted = "unchanged" if row.status == KNOWN else row.status
            row.run_id, row.model_id, row.screened_at = self.run_id, self.model_id, moment
            if row.status == KNOWN and not self.erased.holds_content(row.content_hash):
                _copy_scores(stored[sources[n]], row)
            before = stored[places[n]] if same_bytes[n] else None
            former = None if before else former_names.take(row)
            self._identify(row, before or former)
            if self.erased.holds(row):
                filed.erased_marks += marks_of(row, shared=True)
                filed.erased_pictures += pictures_of(row) if counted == "screened" else []
                filed.counts["unchanged"] += 1
                continue
            row = _follow(row, before or former, rulings.get(row.content_hash, []))
            filed.counts[counted] += 1
            if counted == "screened" and row.decision:
                filed.counts[row.decision] += 1
            if _is_news(row, before, last[n]):
                filed.news.append(row)
                replaced.append(places[n])
                filed.counts["moved"] += counted == "unchanged"
                filed.newly_lost += counted in ("failed", "deferred") and not (before or former)
            elif before:
                filed.versions.append(row)
            else:
                filed.newly_lost += counted == "deferred" and not has_status(last[n], "deferred")
            if former:
                ended.append(closing_row(former, "moved", self.run_id))
        self.absent.note(replaced, filed.news)
        filed.news += ended
        return filed

    def _identify(self, row: Row, earlier: Row | None) -> None:
        stated, tagged = self.identities.stated(row.uri), identity_of(row)
        same_name = earlier and storage.name_of(earlier.uri) == storage.name_of(row.uri)
        if earlier and same_name and stated is None and not self.forget:
            identity, row.naming = merged({}, tagged, identity_of(earlier)), earlier.naming
        else:
            named = self.identities.from_name(row.uri)
            identity = merged(named, tagged, stated or {})
            row.naming = naming(named | (stated or {}))
        for name in FIELDS:
            setattr(row, name, identity.get(name))

    def _rulings(self, keys: np.ndarray) -> dict[str | None, list[Row]]:
        """For bytes that were ever retracted: their results and retractions, oldest first."""
        ledger, by_content = self.absent.ledger, defaultdict(list)
        if len(doubted := np.intersect1d(ledger.retracted, keys)):
            places = np.flatnonzero(np.isin(ledger.rows["content"], doubted))
            for row in ledger.fetch(places).values():
                if row.status in ("screened", "retracted"):
                    by_content[row.content_hash].append(row)
        return by_content


def closing_row(row: Row, status: str, run_id: str, detail: str | None = None) -> Row:
    """The row that ends a file's result."""
    kept: dict[str, Any] = {name: getattr(row, name) for name in (*FILE_COLUMNS, "model_id")}
    kept.update(run_id=run_id, screened_at=datetime.now(UTC))
    return Row(**kept, status=status, detail=detail)


def _copy_scores(source: Row, row: Row) -> None:
    if source.content_hash != row.content_hash:
        raise RuntimeError(f"{row.uri} and {source.uri} have hashes that begin alike.")
    for name in _SCORES:
        setattr(row, name, getattr(source, name))


def _follow(row: Row, earlier: Row | None, rulings: list[Row]) -> Row:
    """What stays with the bytes: when they were written, when first filed so, and a retraction."""
    same = earlier and (earlier.naming == row.naming or identity_of(earlier) == identity_of(row))
    ruling = earlier if same else None
    if row.status == "screened":
        ruling = next(
            (each for each in reversed(rulings) if filed_as(each) == filed_as(row)), ruling
        )
    if ruling and ruling.status == "retracted":
        row = closing_row(row, "retracted", row.run_id or "", ruling.detail)
    if earlier:
        row.written_at = earlier.written_at
        if same and _outcome(earlier) == _outcome(row):
            row.run_id, row.screened_at = earlier.run_id, earlier.screened_at
    return row


def _outcome(row: Row) -> tuple[str | None, ...]:
    return row.status, row.reason, row.model_id if row.status == "screened" else None


def _is_news(row: Row, before: Row | None, last: np.void) -> bool:
    """Against the file's last row: `before` if it had the same bytes, and in any case `last`."""
    if before:
        return (before.naming, _outcome(before)) != (row.naming, _outcome(row))
    if row.content_hash:
        return True
    broken_link = row.source_version.endswith("unknown")
    # It went after it was listed. The next listing will show where to.
    if row.reason == "missing" and not broken_link:
        return False
    if row.status == "deferred" and last["content"] and not has_status(last, "moved", "gone"):
        # Unless its size proves that the file changed, a failed read hides no result.
        return not broken_link and size_in(row.source_version) != last["size"]
    said = (hash(row.source_version), *small_hashes([row.reason, row.naming]))
    same = said == (last["version"], last["reason"], last["naming"])
    return not (same and has_status(last, row.status))
