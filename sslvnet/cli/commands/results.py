"""`sslvnet results`."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

from sslvnet.cli.arguments import add_actions, add_command, add_json, add_out, count, day
from sslvnet.cli.output import CLEAN
from sslvnet.model.outputs import LABELS
from sslvnet.results.run import DECISIONS


def register(group: Any) -> None:
    actions = add_actions(add_command(group, "results", "Read, export or rebuild the results."))
    runs = add_out(add_command(actions, "runs", "List the runs, newest first.", _show))
    worklist = add_out(
        add_command(actions, "worklist", "List the visits, most urgent first.", _show)
    )
    query = add_out(
        add_command(actions, "query", "Run a read-only SELECT, or list the current results.", _show)
    )
    export = add_out(
        add_command(actions, "export", "Write a table to a CSV, xlsx or Parquet file.", _export)
    )
    add_out(
        add_command(
            actions, "rebuild", "Empty the SQL tables and load them again from Parquet.", _rebuild
        )
    )
    query.add_argument("sql", metavar="SQL", nargs="?")
    export.add_argument(
        "--to", required=True, metavar="FILE", help="Ends in .csv, .xlsx or .parquet."
    )
    export.add_argument(
        "--table", choices=("results", "history", "worklist", "runs"), default="results"
    )
    for command in (runs, worklist, query, export):
        command.add_argument(
            "--run", help="Only this run's id, or 'last' for the last that added rows."
        )
        command.add_argument(
            "--since", type=day, help="From this day of screening (UTC), as 2026-01-31."
        )
        command.add_argument("--until", type=day, help="Up to and including this day.")
        command.add_argument(
            "--limit", type=count, help="At most this many rows. A table shows 50 by default."
        )
        if command is not runs:
            command.add_argument(
                "--decision", choices=DECISIONS, action="append", help="May be repeated."
            )
            command.add_argument("--label", choices=LABELS)
            command.add_argument("--patient", help="Only this patient ID.")
        if command is not export:
            add_json(command)


def _opened(arguments: Namespace) -> tuple[Any, Any]:
    """The database, and the filters that the flags give."""
    from sslvnet.results.sql.database import open_results
    from sslvnet.results.sql.queries import Filters

    given = {field.name: getattr(arguments, field.name, None) for field in fields(Filters)}
    return open_results(arguments.out, arguments.db), Filters(**given)


def _show(arguments: Namespace) -> int:
    from sslvnet.cli.rows import show_rows

    database, filters = _opened(arguments)
    show_rows(database, arguments, filters)
    return CLEAN


def _export(arguments: Namespace) -> int:
    from sslvnet.results.exports.files import export

    database, filters = _opened(arguments)
    rows = export(database, arguments.table, filters, arguments.to)
    print(f"Wrote {rows:,} rows to {arguments.to}")
    return CLEAN


def _rebuild(arguments: Namespace) -> int:
    from sslvnet.results.lock import exclusive
    from sslvnet.results.record import existing_record
    from sslvnet.results.sql.database import Database

    database = Database(existing_record(arguments.out), arguments.db)
    with exclusive(database.record):
        database.rebuild()
    print(f"Rebuilt {database}")
    return CLEAN
