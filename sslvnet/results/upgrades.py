"""Rows of an older format, as the next one has them. The files themselves stay as they are."""

import re
from datetime import UTC, datetime

import pyarrow as pa

from sslvnet.io.columns import values
from sslvnet.results.parts import Upgrades
from sslvnet.screening.row import SCHEMA


def _from_1(rows: pa.Table) -> pa.Table:
    """A local file's change stamp holds the time that it was written. An object's does not."""
    written = []
    for uri, version, screened_at in zip(
        *(values(rows[name]) for name in ("uri", "source_version", "screened_at")), strict=True
    ):
        stamp = uri.startswith("/") and re.fullmatch(r"\d+:([0-9a-f]+)-[0-9a-f]+", version)
        written.append(
            datetime.fromtimestamp(int(stamp[1], 16) / 1e9, UTC) if stamp else screened_at
        )
    given = dict(zip(rows.column_names, rows.columns, strict=True))
    given |= {"written_at": written, "recorded_at": rows["screened_at"]}
    return pa.table([given.get(c.name, pa.nulls(len(rows), c.type)) for c in SCHEMA], schema=SCHEMA)


UPGRADES: Upgrades = {1: _from_1}
