"""The few statements whose fast form differs between SQLite and PostgreSQL."""

import io
import json
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY


def insert(connection: sa.Connection, table: sa.Table, rows: pa.Table) -> None:
    # Binding a None is slow in sqlite3, and most overlay columns are null throughout.
    rows = rows.select([name for name in rows.column_names if rows[name].null_count < len(rows)])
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


def values(column: pa.ChunkedArray) -> list[Any]:
    """A column as Python values. NumPy makes them far faster than `to_pylist`."""
    if column.null_count == len(column):
        return [None] * len(column)
    objects = column.to_numpy()
    if column.null_count and objects.dtype != object:
        objects = objects.astype(object)
        objects[column.is_null().to_numpy()] = None
    return list(objects.tolist())


def moments_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """UTC timestamps or dates, spelled as SQLAlchemy stores them in SQLite."""
    naive = column.cast(pa.timestamp("us")) if pa.types.is_timestamp(column.type) else column
    return pc.cast(naive, pa.string())


def among(connection: sa.Connection, column: sa.Column[Any], texts: Collection[str]) -> Any:
    """`column IN texts`, as one parameter however many there are."""
    if connection.dialect.name == "sqlite":
        items = sa.func.json_each(json.dumps(list(texts))).table_valued("value")
        return column.in_(sa.select(items.c.value))
    return column == sa.any_(sa.literal(list(texts), ARRAY(sa.Text)))


def begin_writing(connection: sa.Connection) -> None:
    """Wait until no other process is loading this database."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return
    connection.exec_driver_sql(
        "SELECT pg_advisory_xact_lock(hashtext('sslvnet ' || current_schema()))"
    )
    # Statistics lag behind a backfill, and every lookup here has an index.
    connection.exec_driver_sql(
        "SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL work_mem = '64MB'"
    )
