"""Write a filtered view to CSV, xlsx or Parquet, a page at a time. Text stays text."""

import io
import tempfile
import traceback
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.io.spreadsheet import FORMULA_START
from sslvnet.results.exports.destination import allowed, publishing
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.queries import Filters, read_view, select

XLSX_ROWS = 1_048_575
_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    date: pa.date32(),
    datetime: pa.timestamp("us", "UTC"),
    str: pa.string(),
}
_LISTS = ("labels", "findings")


def export(database: Database, view: str, filters: Filters, destination: str) -> int:
    """Returns the number of rows written."""
    destination, query = allowed(database.record, destination), select(view, filters)
    writers = {".csv": _write_csv, ".xlsx": _write_xlsx, ".parquet": _write_parquet}
    suffix = Path(destination).suffix.lower()
    if suffix not in writers:
        raise UserError(f"The export's name must end in {', '.join(writers)}.")
    with database.connect() as connection:
        rows = (
            connection.scalar(
                sa.select(sa.func.count()).select_from(query.order_by(None).subquery())
            )
            or 0
        )
    if suffix == ".xlsx" and rows > XLSX_ROWS:
        raise UserError(f"{rows} rows do not fit in a sheet of {XLSX_ROWS}. Filter, or use CSV.")
    schema = pa.schema(
        (column.name, _TYPES[column.type.python_type]) for column in query.selected_columns
    )
    with read_view(database, query) as (_, pages), publishing(destination) as draft:
        batches = (pa.table(list(zip(*page, strict=True)), schema=schema) for page in pages)
        writers[suffix](draft, schema, batches)
    return rows


def _plain_lists(table: pa.Table, as_list: bool) -> pa.Table:
    """JSON lists of label names as real lists, or as comma-separated text."""
    for name in set(_LISTS) & set(table.column_names):
        column = pc.replace_substring_regex(table[name], r'["\[\]]', "")
        if as_list:
            column = pc.if_else(
                pc.equal(column, ""),
                pa.scalar([], pa.list_(pa.string())),
                pc.split_pattern(column, ", "),
            )
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def _write_parquet(path: str, schema: pa.Schema, batches: Iterator[pa.Table]) -> None:
    with pq.ParquetWriter(
        path, _plain_lists(schema.empty_table(), True).schema, compression="zstd"
    ) as writer:
        for batch in batches:
            writer.write_table(_plain_lists(batch, True))


def _write_csv(path: str, schema: pa.Schema, batches: Iterator[pa.Table]) -> None:
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for batch in batches:
            safe = [
                pc.replace_substring_regex(column, FORMULA_START, r"'\1")
                if column.type == pa.string()
                else column
                for column in _plain_lists(batch, False).columns
            ]
            writer.write_table(pa.table(safe, schema=schema))


def _write_xlsx(path: str, schema: pa.Schema, batches: Iterator[pa.Table]) -> None:
    import xlsxwriter

    # A zip file that could not be written complains again as it is freed, so it is made in memory.
    packed = io.BytesIO()
    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    try:
        with (
            tempfile.TemporaryDirectory(prefix=".", dir=Path(path).parent) as scratch,
            xlsxwriter.Workbook(packed, options | {"tmpdir": scratch}) as book,
        ):
            _fill(book, schema, batches)
    except xlsxwriter.exceptions.FileCreateError as error:
        traceback.clear_frames(error.args[0].__traceback__)
        raise error.args[0] from None
    Path(path).write_bytes(packed.getbuffer())


def _fill(book: Any, schema: pa.Schema, batches: Iterator[pa.Table]) -> None:
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, schema.names, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(schema) - 1, 19)
    cells: dict[Any, tuple[Any, Any]] = {
        pa.string(): (sheet.write_string, None),
        _TYPES[date]: (sheet.write_datetime, book.add_format({"num_format": "yyyy-mm-dd"})),
        _TYPES[datetime]: (
            sheet.write_datetime,
            book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        ),
    }
    kinds = [cells.get(kind, (sheet.write_number, None)) for kind in schema.types]
    columns = (_plain_lists(batch, False).to_pydict().values() for batch in batches)
    for line, row in enumerate((row for page in columns for row in zip(*page, strict=True)), 1):
        for place, (value, (write, style)) in enumerate(zip(row, kinds, strict=True)):
            if value is not None:
                write(line, place, value, style)
