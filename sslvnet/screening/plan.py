"""Compare a listing with the ledger: what must be read tonight, and what need not be scored."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from sslvnet.errors import UserError
from sslvnet.io.listing import Entry
from sslvnet.model.bundle import Bundle
from sslvnet.screening.backlog import Backlog
from sslvnet.screening.erased import Erased
from sslvnet.screening.identity import Identities, naming
from sslvnet.screening.ledger import (
    Ledger,
    contents,
    has_status,
    hashes,
    last_of_each,
    look_up,
    small_hashes,
)


@dataclass
class Plan:
    is_listed: np.ndarray
    """For each place in the ledger."""
    erased: Erased
    backlog: Backlog = field(default_factory=Backlog)
    listed: int = 0
    other_models: int = 0
    listing_error: UserError | None = None


def make_plan(
    pages: Iterable[list[Entry]],
    ledger: Ledger,
    bundle: Bundle,
    identities: Identities,
    erased: Erased,
    rescreen: bool,
) -> Plan:
    """A listing that breaks off still gives a plan for what it showed."""
    plan, in_manifest = Plan(np.zeros(len(ledger.rows), bool), erased), 0
    try:
        for page in pages:
            uris = [_storable(entry.uri) for entry in page]
            places = ledger.places(uris)
            rows = ledger.rows[places]
            scored = has_status(rows, "screened")
            redo = rows["version"] != hashes([entry.version for entry in page])
            redo |= has_status(rows, "deferred", "moved", "gone", *("failed", "skipped") * rescreen)
            redo |= scored & ~_stands(rows, bundle, rescreen)
            if rescreen or identities.manifest:
                covered = np.array([identities.in_manifest(uri) for uri in uris], bool)
                asked = np.flatnonzero((covered | rescreen) & ~redo)
                namings = small_hashes([naming(identities.of(uris[i])) for i in asked])
                redo[asked] = rows["naming"][asked] != namings
                in_manifest += covered.sum()
            plan.backlog.add(
                [
                    (uris[i], *page[i][1:], uris[i] != page[i].uri)
                    for i in np.flatnonzero(redo).tolist()
                    if not (erased.marks and erased.holds_file(uris[i], page[i].version))
                ]
            )
            plan.is_listed[places] = True
            plan.listed += len(page)
            plan.other_models += int((scored & ~redo & ~_stands(rows, bundle, True)).sum())
    except UserError as error:
        plan.listing_error = error
    if identities.manifest and plan.listed and not in_manifest:
        raise UserError(
            f"The manifest names no file of the archive. Give paths below {identities.archive}, "
            f"unlike '{next(iter(identities.manifest))}', or --manifest none."
        )
    return plan


class Known:
    """The content hashes that need no scoring: those with a result that stands, and erased ones."""

    def __init__(self, scored: np.ndarray, erased: Erased) -> None:
        self.scored, self.erased = scored, erased

    def __contains__(self, content_hash: object) -> bool:
        found = look_up(self.scored, self.scored, wanted := contents([str(content_hash)]))
        return bool(found[0] == wanted[0]) or self.erased.holds_content(str(content_hash))


def standing_scores(
    ledger: Ledger, bundle: Bundle, rescreen: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted contents that were scored under any name, and the place of each one's last row."""
    rows = ledger.rows
    places = np.flatnonzero(has_status(rows, "screened") & _stands(rows, bundle, rescreen))
    keys, last = last_of_each(rows["content"][places])
    return keys, places[last]


def _stands(rows: np.ndarray, bundle: Bundle, rescreen: bool) -> np.ndarray:
    """Whether tonight's model leaves each result as it is."""
    same = rows["model"] == small_hashes([bundle.model_id])
    return np.asarray(same if rescreen else same | ~(rows["untrained"] & bundle.trained))


def _storable(uri: str) -> str:
    """A name that is not UTF-8 is stored with its odd bytes spelled out."""
    return uri if uri.isascii() else os.fsencode(uri).decode(errors="backslashreplace")
