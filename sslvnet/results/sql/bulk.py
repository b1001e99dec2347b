"""The few statements whose fast form differs between SQLite and PostgreSQL."""

import io
import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from sslvnet.io.columns import values


def insert(connection: sa.Connection, table: sa.Table, rows: pa.Table) -> None:
    if not len(rows):
        return
    # Binding a None is slow in sqlite3, and most overlay columns are null throughout.
    rows = pa.table(
        {n: _as_stored(rows[n]) for n in rows.column_names if rows[n].null_count < len(rows)}
    )
    names = ", ".join(f'"{name}"' for name in rows.column_names)
    if connection.dialect.name == "sqlite":
        statement = (
            f"INSERT INTO {table.name} ({names}) VALUES ({', '.join('?' * rows.num_columns)})"
        )
        connection.exec_driver_sql(statement, list(zip(*map(values, rows.columns), strict=True)))
        return
    text = io.BytesIO()
    pyarrow.csv.write_csv(rows, text, pyarrow.csv.WriteOptions(include_header=False))
    driver: Any = connection.connection.driver_connection
    with driver.cursor().copy(f"COPY {table.name} ({names}) FROM STDIN (FORMAT csv)") as copy:
        copy.write(text.getbuffer())


def _as_stored(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists as JSON, and times spelled as SQLAlchemy stores them in SQLite."""
    if pa.types.is_list(column.type):
        return as_json(column)
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us"))
    return column.cast(pa.string()) if pa.types.is_temporal(column.type) else column


def as_json(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    """Few lists are distinct, so each is spelled once."""
    joined = pc.binary_join(lists, "\0").combine_chunks().dictionary_encode()
    texts = [json.dumps(text.split("\0") if text else []) for text in joined.dictionary.to_pylist()]
    return pa.chunked_array([pa.array(texts, pa.string()).take(joined.indices)])


def among(connection: sa.Connection, column: sa.Column[Any], texts: Iterable[str | None]) -> Any:
    """`column IN texts`, as one parameter however many there are."""
    listed = [text for text in texts if text is not None]
    if connection.dialect.name == "sqlite":
        items = sa.func.json_each(json.dumps(listed)).table_valued("value")
        return column.in_(sa.select(items.c.value))
    return column == sa.any_(sa.literal(listed, ARRAY(sa.Text)))


def begin_writing(connection: sa.Connection) -> None:
    """Wait until no other process is loading this database."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return
    connection.exec_driver_sql(
        "SELECT pg_advisory_xact_lock(hashtext('sslvnet ' || current_schema()))"
    )
    # Statistics lag behind a backfill, and every lookup here has an index.
    connection.exec_driver_sql("SET LOCAL enable_seqscan = off; SET LOCAL work_mem = '64MB'")
