"""Compare a listing with the ledger: what must be read tonight, and what is worth a new row."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sslvnet.errors import UserError
from sslvnet.io.listing import Entry
from sslvnet.model.bundle import Bundle
from sslvnet.screening.identity import Identities
from sslvnet.screening.ledger import Ledger, has_status, hashes, size_in

Row = dict[str, Any]


class Work(NamedTuple):
    uri: str
    version: str
    size: int
    modified: float
    known_content: str
    """The start of the content hash under which the file's result still stands, if any."""
    bad_name: bool = False


@dataclass
class Plan:
    work: list[Work] = field(default_factory=list)
    """Newest first."""
    listed: int = 0
    other_models: int = 0
    in_manifest: int = 0
    listing_error: UserError | None = None


def make_plan(
    pages: Iterable[list[Entry]],
    ledger: Ledger,
    bundle: Bundle,
    identities: Identities,
    rescreen: bool,
) -> Plan:
    """A listing that breaks off still gives a plan for what it showed."""
    plan = Plan()
    try:
        for page in pages:
            uris = [_storable(entry.uri) for entry in page]
            rows = ledger.look_up(uris)
            other_model = has_status(rows, "screened") & (rows["model"] != hash(bundle.model_id))
            redo = has_status(rows, "deferred") | (other_model & rows["untrained"] & bundle.trained)
            if rescreen:
                renamed = rows["naming"] != hashes([identities.naming(uri) for uri in uris])
                redo |= other_model | has_status(rows, "failed") | renamed
            changed = rows["version"] != hashes([entry.version for entry in page])
            for i in np.flatnonzero(redo | changed).tolist():
                known = "" if redo[i] else rows["content"][i].decode()
                plan.work.append(Work(uris[i], *page[i][1:], known, uris[i] != page[i].uri))
            plan.listed += len(page)
            plan.other_models += int((other_model & ~redo & ~changed).sum())
            if identities.manifest:
                plan.in_manifest += sum(map(identities.in_manifest, uris))
    except UserError as error:
        plan.listing_error = error
    plan.work.sort(key=lambda work: (work.modified, work.uri), reverse=True)
    return plan


def is_news(row: Row, before: np.void) -> bool:
    """Whether `row` says anything that the file's current row, `before`, does not."""
    if row["status"] == "deferred" and before["content"]:
        # Unless its size proves that the file changed, a failed read hides no result.
        return bool(
            size_in(row["source_version"]) != before["size"]
            and not row["source_version"].endswith("unknown")
        )
    if row["status"] == "screened" or not has_status(before, row["status"]):  # type: ignore[arg-type]
        return True
    same_bytes = (row.get("content_hash") or "")[:16].encode() == before["content"]
    same_file = (
        same_bytes if before["content"] else hash(row["source_version"]) == before["version"]
    )
    return not (
        same_file
        and (hash(row["reason"]), hash(row["naming"])) == (before["reason"], before["naming"])
    )


def _storable(uri: str) -> str:
    """A name that is not UTF-8 is stored with its odd bytes spelled out."""
    return uri if uri.isascii() else os.fsencode(uri).decode(errors="backslashreplace")
