"""What the morning page asks of others than graders: retakes, and files that gave no result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sslvnet.report.worklist import Card
from sslvnet.results.sql.tables import results, retakes, visits

MAY_HOLD_PHOTOGRAPHS = (
    *("archive", "pdf", "vendor_container", "unsupported_format"),
    *("multi_frame", "wide_field"),
)
"""Reasons of skipped files."""
BAD_EXPORTS = ("small_field", "two_eyes", "swapped_colours")


class Listing(NamedTuple):
    fields: list[str]
    rows: list[list[Any]]
    total: int
    """With those that `rows` has no room for."""


def read_retakes(
    connection: sa.Connection, archive: str, chosen: Sequence[Any], most: int
) -> Listing:
    query = (
        sa.select(
            retakes.c.uri.label("file"),
            retakes.c.visit_id.label("visit"),
            retakes.c.patient_id.label("patient"),
            sa.cast(retakes.c.visit_date, sa.Text).label("date"),
            *retakes.c["site", "eye", "field", "reason"],
            visits.c.decision,
        )
        .join(visits, visits.c.visit_id == retakes.c.visit_id)
        .where(*chosen)
    )
    order = visits.c.run_id.desc(), retakes.c.site, retakes.c.patient_id, retakes.c.eye.desc()
    return _listing(connection, query, order, archive, most)


def read_files(
    connection: sa.Connection, archive: str, chosen: Sequence[Any], most: int
) -> Listing:
    """Unread files first, then skipped ones that may hold photographs."""
    skipped = results.c.status == "skipped"
    query = sa.select(
        results.c.uri.label("file"),
        results.c.patient_id.label("patient"),
        *results.c["site", "status", "reason"],
        sa.func.substr(sa.cast(results.c.screened_at, sa.Text), 1, 10).label("since"),
    ).where(
        results.c.status != sa.literal_column("'screened'"),
        results.c.superseded == sa.literal_column("0"),
        sa.or_(~skipped, results.c.reason.in_(MAY_HOLD_PHOTOGRAPHS)),
        *chosen,
    )
    return _listing(
        connection, query, (skipped, results.c.run_id.desc(), results.c.uri), archive, most
    )


def with_bad_exports(files: Listing, cards: Sequence[Card]) -> Listing:
    """Adds the photographs of open visits that were spoilt on their way from the camera."""
    rows = [
        [each.file, card.patient, card.site, each.decision, each.reason, None]
        for card in cards
        for each in card.photographs
        if each.reason in BAD_EXPORTS
    ]
    return Listing(files.fields, files.rows + rows, files.total + len(rows))


def _listing(
    connection: sa.Connection, query: Any, order: Sequence[Any], archive: str, most: int
) -> Listing:
    """The query's first column is a file."""
    found = connection.execute(query.order_by(*order).limit(most))
    rows = [[uri and uri.removeprefix(archive + "/"), *rest] for uri, *rest in found]
    counted = sa.select(sa.func.count()).select_from(query.subquery())
    total = len(rows) if len(rows) < most else connection.scalar(counted) or 0
    return Listing(list(found.keys()), rows, total)
