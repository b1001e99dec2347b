"""Tell one patient's or one visit's whole story."""

from typing import Any

from sslvnet.errors import UserError
from sslvnet.results.audit.story import story_of
from sslvnet.results.sql.database import open_results


def story(
    out: str,
    db: str | None = None,
    *,
    patient: str | None = None,
    site: str | None = None,
    visit: str | None = None,
) -> dict[str, Any]:
    if visit and site is not None:
        raise UserError("--site goes with --patient. A visit's id needs none.")
    return story_of(open_results(out, db), patient and patient.strip(), site, visit)
