"""The settings of a screening run."""

from dataclasses import dataclass

from sslvnet.system.options import MODEL_HELP, option

DB_HELP = (
    "postgresql://USER@HOST/NAME or an SQLite file. Default: $SSLVNET_DB, then OUT/results.db."
)


@dataclass(frozen=True, kw_only=True)
class ScreenJob:
    """Screen the new and changed files of an archive."""

    archive: str = option("A folder or URL of photographs. It is only read.", positional=True)
    out: str = option("The folder or s3:// URL for results, overlays and the report.")
    model: str | None = option(MODEL_HELP, None)
    db: str | None = option(DB_HELP, None)
    manifest: str | None = option("A table of image, site, patient_id, visit_date and eye.", None)
    pattern: str | None = option(
        "A regex for the path below ARCHIVE, with groups named site, patient, date or eye.", None
    )
    rescreen: bool = option("Redo other models' results, failures, and changed identities.", False)
    dry_run: bool = option("Count and show how names are read; write nothing.", False)
    limit: int | None = option("Screen at most this many files, newest first.", None, ge=1)
    deadline: str | None = option(
        "Stop cleanly after 90s, 45m or 6h, or at 06:30 local time.", None
    )
    report: bool = option("Write OUT/report after a run that changed something.", True)
    decode_seconds: float = option(
        "A file that twice takes longer to decode has failed.", 15.0, gt=0
    )
    commit_seconds: float = option("Publish results this often.", 10.0, gt=0)
