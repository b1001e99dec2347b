"""Which results are a patient's, under whatever names their files have had."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.results.erasure.plan import whole_word
from sslvnet.results.patients import at_site, only_patient
from sslvnet.results.sql import bulk
from sslvnet.results.sql.tables import results, runs
from sslvnet.screening.statuses import CLOSINGS

_COLUMNS = results.c[
    *("id", "part", "uri", "source_version", "content_hash", "status", "reason", "detail"),
    *("patient", "site", "issuer", "patient_id", "visit_id", "superseded", "recorded_at"),
]
_TELLING = re.compile(r"(?!(19|20)\d\d\D?[01]\d).{6,}|(?=.*\d)(?=.*[^\W\d_]).{4,}")
"""Long and no date, or of both letters and digits."""


@dataclass
class Found:
    patient: str
    id_is_telling: bool
    rows: list[Any]
    others: list[Any]
    """The rows that stay, of the same files or the same bytes."""
    reworded: list[Any]
    namesakes: list[str]
    """Files that stay, although their paths hold the ID."""


def find_rows(connection: sa.Connection, patient_id: str, site: str | None) -> Found:
    with_id = _read(connection, results.c.patient_id == patient_id)
    chosen = with_id if site is None else at_site(with_id, site)
    if not chosen:
        raise UserError(
            f"There is no patient {patient_id}{f' at {site}' if site else ''}. "
            "Give the ID as the worklist shows it. An erased one leaves no trace."
        )
    near = _around(connection, with_id)
    owners = _owners(near)
    # A site that was corrected leaves the ID under two keys, yet there is one patient.
    live = [row for row in chosen if _holds(row, owners)]
    patient = only_patient(live or chosen, patient_id)
    own = [row for row in with_id if row.patient == patient]
    rows = _theirs(own, near, owners)

    gone = {row.id for row in rows}
    telling = bool(_TELLING.fullmatch(patient_id)) and all(row.id in gone for row in with_id)
    mentioning = [r for r in _mentioning(connection, patient_id, telling) if r.id not in gone]
    namesakes = _named_after(connection, patient_id, mentioning)
    telling = telling and not any(row.patient_id for row in namesakes)
    # A number may be a camera's counter, and a stranger's photograph must not go for that.
    strays = [
        row
        for row in namesakes
        if telling and (row.status == "skipped" or not patient_id.isdecimal())
    ]
    if strays:
        near = _around(connection, [*with_id, *strays])
        rows = _theirs([*own, *strays], near, _owners(near))
        gone = {row.id for row in rows}
    return Found(
        patient=patient,
        id_is_telling=telling,
        rows=rows,
        others=[row for row in near if row.id not in gone],
        reworded=[row for row in (*mentioning, *near) if row.detail and row.id not in gone],
        namesakes=sorted({row.uri for row in namesakes if row.id not in gone}),
    )


def _read(connection: sa.Connection, condition: Any) -> Sequence[Any]:
    return connection.execute(sa.select(*_COLUMNS).where(condition).order_by(results.c.id)).all()


def _pictured(rows: Iterable[Any]) -> set[str]:
    """The bytes that may show somebody. All empty files, and many sidecars, are alike."""
    telling = (r for r in rows if r.status in ("screened", "failed") and r.reason != "empty")
    return {row.content_hash for row in telling if row.content_hash}


def _around(connection: sa.Connection, rows: Sequence[Any]) -> Sequence[Any]:
    """The whole history of each name that has held these rows, or their bytes."""
    copies = _read(connection, bulk.among(connection, results.c.content_hash, _pictured(rows)))
    uris = {row.uri for row in (*rows, *copies)}
    return _read(connection, bulk.among(connection, results.c.uri, uris))


def _owners(rows: Sequence[Any]) -> dict[str | None, set[str]]:
    """Whose each content is: those who hold it or had it retracted, or else who held it last."""
    last = {row.uri: row for row in rows}
    owners: dict[str | None, set[str]] = defaultdict(set)
    for row in last.values():
        if row.patient_id is not None and row.status not in ("moved", "gone"):
            owners[row.content_hash or row.uri].add(row.patient)
    for row in reversed(rows):
        key = row.content_hash or row.uri
        if row.patient_id is not None and row.status not in CLOSINGS and not owners[key]:
            owners[key].add(row.patient)
    return owners


def _holds(row: Any, owners: dict[str | None, set[str]]) -> bool:
    return row.patient in owners[row.content_hash] or not row.superseded


def _theirs(own: list[Any], near: Sequence[Any], owners: dict[str | None, set[str]]) -> list[Any]:
    """With the rows that held the same bytes, or the same names, for nobody or by mistake."""
    patients, ids = {row.patient for row in own}, {row.id for row in own}
    contents = {content for content in _pictured(own) if owners[content] <= patients}
    same_id = {None, *(row.patient_id for row in own)}
    copies = [row for row in near if row.content_hash in contents]
    uris = {row.uri for row in (*own, *copies)}
    filed = {(row.uri, row.content_hash) for row in own}

    def is_theirs(row: Any) -> bool:
        if row.id in ids or row.content_hash in contents:
            return True
        if not row.superseded and row.patient_id is not None:
            return False
        unread = row.content_hash is None and row.uri in uris and row.patient_id in same_id
        return unread or (row.patient_id is None and (row.uri, row.content_hash) in filed)

    return list(filter(is_theirs, near))


def _mentioning(connection: sa.Connection, patient_id: str, telling: bool) -> Sequence[Any]:
    in_path, in_detail = (
        c.icontains(patient_id, autoescape=True) for c in results.c["uri", "detail"]
    )
    return _read(
        connection, in_path | in_detail if telling else results.c.patient_id.is_(None) & in_path
    )


def _named_after(connection: sa.Connection, patient_id: str, rows: Sequence[Any]) -> list[Any]:
    """The folders above an archive name no patient."""
    archives = sorted(connection.scalars(sa.select(runs.c.archive).distinct()), key=len)
    word = re.compile(whole_word(patient_id), re.IGNORECASE)

    def below(uri: str) -> str:
        return next((uri[len(top) :] for top in archives if uri.startswith(f"{top}/")), uri)

    return [row for row in rows if word.search(below(row.uri))]
