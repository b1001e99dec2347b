"""`sslvnet erase`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from typing import Any

from sslvnet.cli.arguments import add_command, add_json, add_out
from sslvnet.cli.output import CLEAN, as_json, as_text, print_summary
from sslvnet.errors import UserError

_LISTS = {
    "files": "Every result of these files goes:",
    "namesakes": "These stay. Their paths hold the ID, but nothing says that they are the patient's:",
    "out_of_reach": "Out of reach:",
}


def register(group: Any) -> None:
    purpose = "Remove every trace of a patient from OUT and its database. It cannot be undone."
    command = add_out(add_command(group, "erase", purpose, _erase))
    command.add_argument("--patient", required=True, metavar="ID")
    command.add_argument("--site", help="The site, or the ID's issuer, if several have this ID.")
    command.add_argument("--yes", action="store_true", help="Do not ask.")
    add_json(command)


def _erase(arguments: Namespace) -> int:
    from sslvnet.workflows.erase import erase

    def confirm(summary: dict[str, Any]) -> bool:
        if not (arguments.json and arguments.yes):
            with redirect_stdout(sys.stderr if arguments.json else sys.stdout):
                _show(summary)
        return bool(arguments.yes) or _ask()

    done = erase(
        arguments.out, arguments.patient, arguments.db, site=arguments.site, confirm=confirm
    )
    if not done["erased"]:
        raise UserError("Nothing was erased. Answer yes, or give --yes.")
    if arguments.json:
        print(as_json(done))
    elif done.get("resumed"):
        _show(
            {
                "erased": "the erasure that was cut short is finished",
                "out_of_reach": done["out_of_reach"],
            }
        )
    else:
        print("\nErased.")
    return CLEAN


def _show(summary: dict[str, Any]) -> None:
    print_summary({name: value for name, value in summary.items() if name not in _LISTS})
    for name, title in _LISTS.items():
        if summary.get(name):
            print(f"\n{title}", *map(as_text, summary[name]), sep="\n  ", flush=True)


def _ask() -> bool:
    print("\nErase this patient for good? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
