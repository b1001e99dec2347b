"""`sslvnet results`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import fields
from typing import Any

from sslvnet.cli.arguments import add_actions, add_command, add_json, add_out, count, day
from sslvnet.cli.output import CLEAN, as_json, as_text, print_table
from sslvnet.errors import UserError
from sslvnet.model.outputs import LABELS
from sslvnet.screening.statuses import DECISIONS


def register(group: Any) -> None:
    actions = add_actions(add_command(group, "results", "Read, export or rebuild the results."))
    runs, worklist, query, summary, export, _ = (
        add_out(add_command(actions, *each))
        for each in (
            ("runs", "List the runs, newest first.", _show),
            ("worklist", "List the visits, most urgent first.", _show),
            ("query", "Run a read-only SELECT, or list the current results.", _show),
            ("summary", "Give volumes and rates of referral, retakes and clearing.", _summarise),
            ("export", "Write a table, DICOM reports or FHIR.", _export),
            ("rebuild", "Empty the SQL tables and load them again from Parquet.", _rebuild),
        )
    )
    query.add_argument("sql", metavar="SQL", nargs="?")
    worklist.add_argument(
        "--retakes", action="store_true", help="List the eyes to photograph again."
    )
    summary.add_argument("--by", choices=("site", "camera", "month", "model"), default="site")
    export.add_argument(
        "--to",
        required=True,
        metavar="FILE",
        help="A .csv, .xlsx or .parquet; for DICOM, a folder.",
    )
    export.add_argument("--format", choices=("table", "dicom-sr", "fhir"), default="table")
    export.add_argument(
        "--table",
        choices=("results", "history", "worklist", "retakes", "runs"),
        help="Default: results.",
    )
    for command in (runs, worklist, query, summary, export):
        _add_filters(command, of_images=command is not runs)
    for command in (runs, worklist, query, summary):
        add_json(command)
    for command in (worklist, export):
        command.add_argument(
            "--ungraded", action="store_true", default=None, help="Only visits without a verdict."
        )
    worklist.add_argument("--as-of", metavar="TIME", help="The list as it stood then, in UTC.")


def _add_filters(command: ArgumentParser, of_images: bool) -> None:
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
    if of_images:
        command.add_argument(
            "--decision", choices=DECISIONS, action="append", help="May be repeated."
        )
        command.add_argument("--label", help=f"One of the model's: {', '.join(LABELS)}.")
        command.add_argument("--patient", help="Only this patient ID.")
        command.add_argument("--site", help="Only this site, in any case.")


def _opened(arguments: Namespace) -> tuple[Any, Any]:
    """The database, and the filters that the flags give."""
    from sslvnet.results.sql.database import open_results
    from sslvnet.results.sql.queries import Filters

    filters = Filters(**{f.name: getattr(arguments, f.name, None) for f in fields(Filters)})
    database = open_results(arguments.out, arguments.db)
    # A slip in a label's name must not read as nobody having it.
    if filters.label not in (None, *LABELS) and filters.label not in (
        labels := database.record.labels()
    ):
        raise UserError(f"'{filters.label}' is no label. Choose from {', '.join(labels)}.")
    return database, filters


def _show(arguments: Namespace) -> int:
    from sslvnet.cli.rows import show_rows

    database, filters = _opened(arguments)
    if getattr(arguments, "as_of", None) is not None:
        from sslvnet.results.audit.past import as_of

        database = as_of(database, arguments.as_of)
    show_rows(database, arguments, filters)
    return CLEAN


def _summarise(arguments: Namespace) -> int:
    from sslvnet.results.summary import summarise

    database, filters = _opened(arguments)
    rows = summarise(database, arguments.by, filters)
    if arguments.json:
        print(as_json(rows))
    elif rows:
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    return CLEAN


def _export(arguments: Namespace) -> int:
    if arguments.format == "table":
        from sslvnet.results.exports.files import export

        database, filters = _opened(arguments)
        rows = export(database, arguments.table or "results", filters, arguments.to)
        print(f"Wrote {rows:,} rows to {as_text(arguments.to)}")
        return CLEAN
    if arguments.table:
        raise UserError(f"--format {arguments.format} writes one report a visit. Drop --table.")
    if arguments.format == "fhir":
        from sslvnet.results.exports.fhir import export_fhir as export_reports
    else:
        from sslvnet.results.exports.sr import export_sr as export_reports  # type: ignore[assignment]
    exported = export_reports(*_opened(arguments), arguments.to)
    written, left_out = exported.written, exported.left_out
    print(f"Wrote {written:,} reports to {as_text(arguments.to)}")
    for why, visits in Counter(visit.why for visit in left_out).items():
        print(f"Left out {visits:,}: {why}")
    if left_out:
        print_table(left_out[0]._fields, left_out)
    return CLEAN


def _rebuild(arguments: Namespace) -> int:
    from sslvnet.results.lock import exclusive
    from sslvnet.results.record import existing_record
    from sslvnet.results.sql.database import Database

    database = Database(existing_record(arguments.out), arguments.db)
    with exclusive(database.record):
        database.record.require_no_erasure()
        database.rebuild()
    print(f"Rebuilt {database}")
    return CLEAN
