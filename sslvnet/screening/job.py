"""The settings of a screening run."""

from dataclasses import dataclass
from typing import Literal

from sslvnet.system.options import option

DB_HELP = (
    "postgresql://USER@HOST/NAME or an SQLite file. Default: $SSLVNET_DB, then OUT/results.db."
)
_KEPT = " OUT remembers it; 'none' forgets it."


@dataclass(frozen=True, kw_only=True)
class ScreenJob:
    """Screen the new and changed files of an archive."""

    archive: str = option("A folder or URL of photographs. It is only read.", positional=True)
    out: str = option("The folder or s3:// URL for results, overlays and the report.")
    model: str | None = option(
        "A model bundle's folder or URL, or 'bundled'. OUT remembers it.", None
    )
    db: str | None = option(DB_HELP, None)
    manifest: str | None = option(
        "A table of image, site, patient_id, visit_date, eye and field." + _KEPT, None
    )
    pattern: str | None = option(
        "A regex for the path below ARCHIVE, with groups named site, patient, date, eye or field."
        + _KEPT,
        None,
    )
    fields: int | None = option(
        "How many fields of each eye a visit needs. OUT remembers it; 0 is unknown.", None, ge=0
    )
    urgent: str | None = option("The urgent findings, gravest first, with commas." + _KEPT, None)
    routine: str | None = option("The order of the other findings, with commas." + _KEPT, None)
    rescreen: bool = option("Redo other models' results, failures, and changed identities.", False)
    dry_run: bool = option("Count, and show whose the files are; write nothing.", False)
    limit: int | None = option("Screen at most this many files, newest first.", None, ge=1)
    deadline: str | None = option(
        "Stop cleanly after 90s, 45m or 6h, or at 06:30 local time.", None
    )
    device: Literal["auto", "cpu", "gpu"] = option("What scores the photographs.", "auto")
    max_workers: int | None = option("At most this many GPUs, or CPU cores.", None, ge=1)
    wait: float = option("Fail after this many seconds without a worker.", 1200.0, gt=0)
    report: bool = option("Write OUT/report after a run that changed something.", True)
    decode_seconds: float = option(
        "A file that twice takes longer to decode has failed.", 15.0, gt=0
    )
    commit_seconds: float = option("Publish results this often.", 10.0, gt=0)
