"""`sslvnet retract` and `sslvnet verify`."""

import sys
from argparse import Namespace
from typing import Any

from sslvnet.cli.arguments import add_command, add_json, add_out
from sslvnet.cli.output import ATTENTION, CLEAN, as_json, as_text


def register(group: Any) -> None:
    purpose = "Take files' results off the worklist. The history keeps them."
    command = add_out(add_command(group, "retract", purpose, _retract))
    command.add_argument("uris", metavar="URI", nargs="+", help="As `results query` shows it.")
    command.add_argument("--why", required=True, metavar="TEXT", help="The history keeps it.")
    command.add_argument("--undo", action="store_true", help="Put retracted results back.")

    purpose = "Check the record against SQL and the pictures."
    command = add_out(add_command(group, "verify", purpose, _verify))
    command.add_argument("--repair", action="store_true", help="Rebuild SQL, and redraw pictures.")
    command.add_argument("--model", help="The bundle that drew the overlays, if it has moved.")
    add_json(command)


def _retract(arguments: Namespace) -> int:
    from sslvnet.workflows.retract import retract

    uris = retract(arguments.out, arguments.db, arguments.uris, arguments.why, arguments.undo)
    verb = "Restored" if arguments.undo else "Retracted"
    print("\n".join(f"{verb} {as_text(uri)}" for uri in uris) or "That was done already.")
    return CLEAN


def _verify(arguments: Namespace) -> int:
    from sslvnet.workflows.verify import verify

    found = verify(arguments.out, arguments.db, arguments.repair, arguments.model)
    if arguments.json:
        print(as_json(vars(found)))
    else:
        for line in found.repaired + ["The record, SQL and the pictures agree."] * (
            not found.problems
        ):
            print(as_text(line))
    for problem in found.problems:
        print(f"sslvnet: {as_text(problem)}", file=sys.stderr)
    return ATTENTION if found.problems else CLEAN
