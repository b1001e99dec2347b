"""What one screening run did, and with which settings."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sslvnet.results.visits.rules import Rules
from sslvnet.screening.statuses import DECISIONS, STATUSES

COUNTS = ("unchanged", *STATUSES, "pending", *DECISIONS, "rows_added", "moved")
REMEMBERED = ("model", "manifest", "pattern", "fields", "urgent", "routine")
"""The settings that a run takes from the one before, unless it is given them."""


def now() -> datetime:
    return datetime.now(UTC)


def new_run_id() -> str:
    return f"{now():%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:4]}"


@dataclass(kw_only=True)
class Run:
    """listed = unchanged + screened + skipped + failed + deferred + pending, at every moment."""

    run_id: str = field(default_factory=new_run_id)
    started_at: datetime = field(default_factory=now)
    finished_at: datetime | None = None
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
    moved: int = 0
    """Unchanged files whose result went to a new name or identity."""
    device: str | None = None
    precision: str | None = None
    model: str | None = None
    manifest: str | None = None
    pattern: str | None = None
    fields: int | None = None
    urgent: str | None = None
    routine: str | None = None

    @property
    def rules(self) -> Rules:
        return Rules.of(self.fields, self.urgent, self.routine)

    def as_dict(self) -> dict[str, object]:
        """As JSON holds it."""
        return {k: v.isoformat() if isinstance(v, datetime) else v for k, v in vars(self).items()}

    def note_device(self, device: str, precision: str) -> None:
        """Workers may differ, so each is a list with commas."""
        for name, text in (("device", device), ("precision", precision)):
            known = (getattr(self, name) or text).split(", ")
            setattr(self, name, ", ".join(sorted({*known, text})))
