"""What one screening run did, and whether the night can be believed."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

STATUSES = ("screened", "skipped", "failed", "deferred")
DECISIONS = ("refer", "review", "ungradable", "no_finding")


def now() -> str:
    return datetime.now(UTC).isoformat()


def _new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:4]}"


@dataclass(kw_only=True)
class Run:
    """listed = unchanged + screened + skipped + failed + deferred + pending, at every moment."""

    run_id: str = field(default_factory=_new_run_id)
    started_at: str = field(default_factory=now)
    finished_at: str | None = None
    outcome: str = "running"
    """running, then clean, attention, failed, or interrupted if the process was killed."""
    problems: list[str] = field(default_factory=list)
    archive: str
    model_id: str
    listed: int = 0
    unchanged: int = 0
    screened: int = 0
    skipped: int = 0
    failed: int = 0
    deferred: int = 0
    pending: int = 0
    refer: int = 0
    review: int = 0
    ungradable: int = 0
    no_finding: int = 0
    other_models: int = 0
    """Unchanged files whose standing result came from another model."""
    rows_added: int = 0
    seconds: float = 0.0
    images_per_second: float = 0.0

    def count(self, outcome: str, decision: str | None = None) -> None:
        """Move one pending file to a status, or to `unchanged`."""
        self.pending -= 1
        for name in filter(None, (outcome, decision)):
            setattr(self, name, getattr(self, name) + 1)

    def warning_signs(self, any_screened_before: bool) -> list[str]:
        signs = []
        if not self.listed:
            signs.append("empty_archive: the archive holds no files")
        elif not (self.screened or self.pending or any_screened_before):
            signs.append("no_images: no file in the archive could be screened")
        lost = self.failed + self.deferred
        if lost > 0.1 * (lost + self.screened) and (lost >= 5 or lost > self.screened):
            signs.append(
                f"failure_spike: {lost} of {lost + self.screened} images could not be read"
            )
        if self.screened >= 20 and self.ungradable > self.screened / 2:
            signs.append(
                f"ungradable_spike: {self.ungradable} of {self.screened} images are ungradable"
            )
        return signs
