"""Find the pictures that current results point to, and that are not there whole."""

from itertools import chain
from typing import Any

import sqlalchemy as sa

from sslvnet.io import storage
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.queries import read_view
from sslvnet.results.sql.tables import results
from sslvnet.screening.row import pictures_of
from sslvnet.system.threads import map_ahead


def lost_pictures(database: Database) -> list[tuple[Any, list[str]]]:
    """Each such result, with the places of its lost pictures."""
    record = database.record

    def check(row: Any) -> tuple[Any, list[str]]:
        return row, [path for path in map(record.picture, pictures_of(row)) if not _is_whole(path)]

    query = sa.select(results).where(results.c.superseded == 0, results.c.status == "screened")
    with read_view(database, query) as (_, pages):
        rows = chain.from_iterable(pages)
        checked = map(check, rows) if storage.is_local(record.out) else map_ahead(check, rows, 32)
        return [each for each in checked if each[1]]


def _is_whole(path: str) -> bool:
    try:
        data = storage.read(path)
    except FileNotFoundError:
        return False
    return data.startswith(b"\xff\xd8") and data.endswith(b"\xff\xd9")
