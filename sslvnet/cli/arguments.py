"""Pieces that several commands share."""

import argparse
import re
from collections.abc import Callable
from datetime import date
from typing import Any

from sslvnet.screening.job import DB_HELP

Handler = Callable[[argparse.Namespace], int]


def add_command(
    group: Any, name: str, purpose: str, handler: Handler | None = None
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = group.add_parser(
        name, help=purpose, description=purpose, allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    return parser


def add_actions(command: argparse.ArgumentParser) -> Any:
    """The group for a command's own subcommands. Their flags may stand between their arguments."""
    return command.add_subparsers(
        dest="action", required=True, metavar="ACTION", parser_class=_AnyOrder
    )


class _AnyOrder(argparse.ArgumentParser):
    def _match_arguments_partial(self, actions: Any, pattern: str) -> list[int]:
        # Before Python 3.12, argparse gives up on an optional argument once a flag comes first.
        counts = super()._match_arguments_partial(actions, pattern)
        while counts and not counts[-1] and re.match(f".{{{sum(counts)}}}O", pattern):
            counts.pop()
        return counts


def add_out(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    command.add_argument("out", metavar="OUT", help="The --out of the screening runs.")
    command.add_argument("--db", help=DB_HELP)
    return command


def add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--json", action="store_true", help="Print JSON, and nothing else, on standard output."
    )


def day(text: str) -> date:
    return date.fromisoformat(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
