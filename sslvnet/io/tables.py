"""Read a CSV, xlsx or Parquet table as people save it. Every cell comes back as text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from itertools import islice
from typing import Any

from sslvnet.errors import UserError
from sslvnet.io import storage

IMAGE_COLUMN = ("image", "file", "filename", "file_name", "image_path", "path", "uri")
PATIENT_COLUMN = ("patient_id", "patient", "patientid")
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "unknown"})
EYE_WORDS = dict.fromkeys(("left", "l", "os", "oi"), "left")
EYE_WORDS |= dict.fromkeys(("right", "r", "od"), "right")
_TITLE_ROWS = 20

Cells = Iterable[Sequence[str]]


@dataclass(frozen=True)
class Row:
    source: str
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.source}, row {self.line}: {problem}")


def read_table(
    location: str, columns: Mapping[str, Sequence[str]], required: Sequence[str]
) -> Iterator[Row]:
    """Rows that hold those `columns` that the table has. Each is known by several headings."""
    try:
        data = storage.read(location)
    except OSError as error:
        raise UserError(f"Cannot read {location}: {error}") from error
    names = {heading: name for name, headings in columns.items() for heading in headings}
    try:
        yield from _rows(location, _readings(data), names, required)
    except UnicodeDecodeError as error:
        raise UserError(f"{location} is not UTF-8 text. Save it as CSV UTF-8 or xlsx.") from error
    except (csv.Error, zipfile.BadZipFile, KeyError, ValueError) as error:
        raise UserError(f"{location} is not a readable table: {error}") from error


def _rows(
    location: str, readings: Iterable[Cells], names: dict[str, str], required: Sequence[str]
) -> Iterator[Row]:
    best: set[str] = set()
    for reading in readings:
        lines = enumerate(reading, 1)
        for _, header in islice(lines, _TITLE_ROWS):
            headings = [_simplify(cell) for cell in header]
            found = {names[heading] for heading in headings if heading in names}
            best = max(best, found, key=len)
            if found.issuperset(required):
                places = _places(location, headings, names)
                for line, cells in lines:
                    row = Row(location, line, {n: _cell(cells, i) for n, i in places.items()})
                    if any(cell.strip() for cell in cells[len(header) :]):
                        raise row.error("more cells than the header has. Is a comma unquoted?")
                    if any(row.cells.values()) and cells != header:
                        yield row
                return
    missing = " and ".join(f"'{name}'" for name in required if name not in best)
    raise UserError(f"{location} has no {missing} column in its header.")


def _places(location: str, headings: list[str], names: dict[str, str]) -> dict[str, int]:
    """Each column's position. Of two headings for one column, the one listed first wins."""
    places: dict[str, int] = {}
    for heading, name in names.items():
        if headings.count(heading) > 1:
            raise UserError(f"{location} has two '{heading}' columns.")
        if heading in headings:
            places.setdefault(name, headings.index(heading))
    absent = [heading for heading, name in names.items() if name not in places]
    for heading in set(headings) - set(names):
        near = get_close_matches(heading, absent, 1, 0.85)
        # A slip of the keys changes a letter. `abnormal` and `no_glaucoma` are other words.
        if near and abs(len(heading) - len(near[0])) < 2:
            raise UserError(f"{location} has a column '{heading}'. Did you mean '{near[0]}'?")
    return places


def _cell(cells: Sequence[str], place: int) -> str:
    return cells[place].replace("\xa0", " ").replace("\0", "").strip() if place < len(cells) else ""


def _simplify(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _readings(data: bytes) -> Iterator[Cells]:
    """The ways to read the file: each sheet of a workbook, or each separator of a CSV."""
    if data.startswith(b"PAR1"):
        import pyarrow.parquet as pq

        table = pq.read_table(io.BytesIO(data))
        rows = zip(*(map(_text, column.to_pylist()) for column in table.columns), strict=True)
        yield [table.column_names, *rows]
    elif data.startswith(b"PK\x03\x04"):
        import openpyxl

        for sheet in openpyxl.load_workbook(io.BytesIO(data), data_only=True).worksheets:
            yield ([_text(cell.value, cell.number_format) for cell in row] for row in sheet.rows)
    else:
        text = data.decode("utf-8-sig")
        for separator in ",;\t|":
            source = io.StringIO(text, newline="")
            yield csv.reader(source, delimiter=separator, skipinitialspace=True)


def _text(value: Any, number_format: str = "") -> str:
    if isinstance(value, datetime):
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and not number_format.strip("0"):
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value)
