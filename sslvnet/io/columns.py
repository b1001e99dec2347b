"""A dataclass as a table: its fields give the Arrow schema, and through that the SQL table."""

from collections.abc import Sequence
from dataclasses import field, fields
from datetime import UTC, date, datetime
from functools import cache
from operator import attrgetter
from types import UnionType
from typing import Any, TypeVar, cast, get_args

import pyarrow as pa

from sslvnet.system.collector import no_collection

Value = TypeVar("Value")

ARROW_TYPES: dict[Any, pa.DataType] = {
    str: pa.string(),
    int: pa.int64(),
    bool: pa.bool_(),
    float: pa.float64(),
    date: pa.date32(),
    datetime: pa.timestamp("us", "UTC"),
    list[str]: pa.list_(pa.string()),
}


def column(description: str, default: Any = None) -> Any:
    return field(default=default, metadata={"description": description})


@cache
def schema_of(kind: Any) -> pa.Schema:
    return pa.schema(
        (f.name, ARROW_TYPES[get_args(f.type)[0] if isinstance(f.type, UnionType) else f.type])
        for f in fields(kind)
    )


@no_collection()
def to_table(kind: Any, rows: Sequence[Any]) -> pa.Table:
    schema = schema_of(kind)
    if not rows:
        return schema.empty_table()
    return pa.table(list(zip(*map(attrgetter(*schema.names), rows), strict=True)), schema=schema)


@no_collection()
def from_table(kind: type[Value], table: pa.Table) -> list[Value]:
    names = schema_of(cast(Any, kind)).names
    return list(map(kind, *(values(table[name]) for name in names)))


def values(column: pa.ChunkedArray) -> list[Any]:
    """A column as Python values. NumPy makes them far faster than `to_pylist`."""
    if column.null_count == len(column):
        return [None] * len(column)
    if pa.types.is_list(column.type):
        return list(column.to_pylist())
    objects = column.to_numpy()
    if pa.types.is_timestamp(column.type):
        naive = objects.tolist()
        aware = {moment: moment and moment.replace(tzinfo=UTC) for moment in set(naive)}
        return [aware[moment] for moment in naive]
    if column.null_count and objects.dtype != object:
        filled = column.fill_null(0).to_numpy() if pa.types.is_integer(column.type) else objects
        objects = filled.astype(object)
        objects[column.is_null().to_numpy()] = None
    return list(objects.tolist())
