"""Write a table that a person fills in or a job reads. Every cell is text, and stays so."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.io.spreadsheet import as_spreadsheet_text

_XLSX_ROWS = 1_048_575


def destination_of(location: str) -> str:
    if PurePath(location).suffix.lower() not in (".csv", ".xlsx"):
        raise UserError(f"{location} must end in .xlsx or .csv.")
    return storage.resolve(location)


def write_table(
    destination: str,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    choices: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """In xlsx, the columns that have `choices` offer them in a list."""
    lines = [["" if cell is None else str(cell) for cell in row] for row in rows]
    if destination.lower().endswith(".csv"):
        text = io.StringIO()
        csv.writer(text).writerows(map(as_spreadsheet_text, line) for line in (header, *lines))
        # Without the mark, Excel does not take it for UTF-8.
        storage.write(destination, text.getvalue().encode("utf-8-sig"))
    elif len(lines) > _XLSX_ROWS:
        raise UserError(f"{len(lines):,} rows do not fit in {destination}. Use CSV.")
    else:
        storage.write(destination, _workbook(header, lines, choices or {}))


def _workbook(
    header: Sequence[str], lines: list[list[str]], choices: Mapping[str, Sequence[str]]
) -> bytes:
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.set_column(0, len(header) - 1, 16, book.add_format({"num_format": "@"}))
        sheet.write_row(0, 0, header, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(lines), len(header) - 1)
        for name, offered in choices.items():
            place, rule = header.index(name), {"validate": "list", "source": list(offered)}
            sheet.data_validation(1, place, _XLSX_ROWS, place, rule)
        for number, line in enumerate(lines, 1):
            for place, cell in enumerate(line):
                if cell:
                    sheet.write_string(number, place, cell)
    return buffer.getvalue()
