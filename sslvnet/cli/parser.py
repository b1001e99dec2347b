"""The command line. A job's flags are generated from the fields of its settings."""

import argparse
from dataclasses import MISSING, fields
from datetime import date
from typing import Any, Literal, get_args, get_origin

from sslvnet import __version__
from sslvnet.jobs import JOBS
from sslvnet.labels import LABELS
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.results.run import DECISIONS
from sslvnet.screening.job import DB_HELP

NESTED = ("recipe", "architecture")
_ADDRESS = "A Ray head's HOST:PORT. Default: $RAY_ADDRESS, or a private Ray on this machine."
_JSON = "Print JSON, and nothing else, on standard output."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sslvnet", description="Batch screening of retinal photographs."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, kind in JOBS.items():
        command = _command(commands, name, kind.__doc__ or "")
        _add_settings(command, kind)
        if name not in ("evaluate", "calibrate"):
            command.add_argument("--address", help=_ADDRESS)
        command.add_argument("--json", action="store_true", help=_JSON)

    command = _command(commands, "run", "Run the job in a YAML spec.")
    command.add_argument(
        "spec", metavar="SPEC", nargs="?", help="Left out only inside a submitted job."
    )
    command.add_argument("--address", help=_ADDRESS)
    command.add_argument("--json", action="store_true", help=_JSON)

    command = _command(commands, "submit", "Run a spec on a cluster, through the Ray Jobs API.")
    command.add_argument("spec", metavar="SPEC")
    command.add_argument(
        "--address",
        default="http://127.0.0.1:8265",
        help="The dashboard's URL. Default: %(default)s.",
    )
    command.add_argument("--detach", action="store_true", help="Return once the job is submitted.")

    command = _command(
        commands, "cluster", "Run a Ray cluster and its dashboard on this machine's loopback."
    )
    for flag, port in (("--port", 6379), ("--dashboard-port", 8265), ("--metrics-port", 8080)):
        command.add_argument(flag, type=int, default=port, help="Default: %(default)s.")

    command = _command(commands, "init-model", "Write an untrained bundle, for timing and tests.")
    command.add_argument("--preset", choices=ARCHITECTURES, default="small")
    command.add_argument("--out", required=True, help="The new bundle's folder or URL.")

    _add_out(_command(commands, "report", "Write OUT/report/index.html, and print its address."))
    _add_results(_command(commands, "results", "Read, export or rebuild the results."))
    return parser


def _command(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=purpose, description=purpose, allow_abbrev=False
    )
    return parser


def _add_settings(command: argparse.ArgumentParser, kind: Any) -> None:
    """Values stay text here. `specs.make_job` validates them, as it does a spec's."""
    for field in sorted(fields(kind), key=lambda field: field.default is not MISSING):
        description, flag = field.metadata["description"], "--" + field.name.replace("_", "-")
        more: dict[str, Any] = {"required": field.default is MISSING}
        if field.metadata.get("positional"):
            command.add_argument(field.name, metavar=field.name.upper(), help=description)
            continue
        if field.name in NESTED:
            more |= {"action": "append", "metavar": "KEY=VALUE"}
        elif field.type is bool:
            more["action"] = argparse.BooleanOptionalAction if field.default else "store_true"
        elif field.default not in (None, MISSING):
            description += f" Default: {field.default}."
        if get_origin(field.type) is Literal:
            more["choices"] = get_args(field.type)
        command.add_argument(flag, help=description, default=argparse.SUPPRESS, **more)


def _add_out(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    command.add_argument("out", metavar="OUT", help="The --out of the screening runs.")
    command.add_argument("--db", help=DB_HELP)
    return command


def _add_results(results: argparse.ArgumentParser) -> None:
    actions = results.add_subparsers(dest="action", required=True, metavar="ACTION")
    runs = _add_out(_command(actions, "runs", "List the runs, newest first."))
    worklist = _add_out(_command(actions, "worklist", "List the visits, most urgent first."))
    query = _add_out(
        _command(actions, "query", "Run a read-only SELECT, or list the current results.")
    )
    export = _add_out(_command(actions, "export", "Write a table to a CSV, xlsx or Parquet file."))
    _add_out(_command(actions, "rebuild", "Empty the SQL tables and load them again from Parquet."))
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
            command.add_argument("--json", action="store_true", help=_JSON)


def day(text: str) -> date:
    return date.fromisoformat(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
