"""Print the rows of a view or a query, as a table or as JSON."""

import json
import sys
from argparse import Namespace
from dataclasses import replace
from itertools import chain, islice

from sslvnet.cli.output import as_json, print_table
from sslvnet.errors import UserError
from sslvnet.results.sql.database import Database
from sslvnet.results.sql.queries import Filters, read_sql, read_view, select
from sslvnet.results.sql.tables import JSON_COLUMNS

_TABLE_ROWS = 50
_BRIEF = {
    "runs": "run_id outcome listed unchanged screened skipped failed deferred pending refer seconds problems",
    "retakes": "site patient_id visit_date eye field reason uri",
    "worklist": "decision urgency risk site patient_id visit_date findings dr_grade reason "
    "right_eye left_eye worst_image",
    "results": "status decision reason risk uncertainty labels uri",
}


def show_rows(database: Database, arguments: Namespace, filters: Filters) -> None:
    limit = filters.limit
    if sql := getattr(arguments, "sql", None):
        if replace(filters, limit=None) != Filters():
            raise UserError("Filters do not apply to your own SQL. Use a WHERE clause.")
        reading = read_sql(database, sql)
    else:
        limit = limit or (None if arguments.json else _TABLE_ROWS)
        view = "results" if arguments.action == "query" else arguments.action
        view = "retakes" if getattr(arguments, "retakes", False) else view
        query = select(view, replace(filters, limit=limit and limit + 1))
        if not arguments.json:
            query = query.with_only_columns(
                *(query.selected_columns[name] for name in _BRIEF[view].split())
            )
        reading = read_view(database, query)
    with reading as (header, pages):
        lists = [not sql and name in JSON_COLUMNS for name in header]
        rows = (
            [
                json.loads(cell) if is_list and cell else cell
                for cell, is_list in zip(row, lists, strict=True)
            ]
            for row in chain.from_iterable(pages)
        )
        if arguments.json:
            print("[", end="")
            for line, row in enumerate(islice(rows, limit)):
                print(",\n" * bool(line) + as_json(dict(zip(header, row, strict=True))), end="")
            print("]")
        else:
            print_table(header, islice(rows, limit))
        if next(rows, None) is not None:
            print(f"The first {limit} rows; --limit shows more.", file=sys.stderr)
