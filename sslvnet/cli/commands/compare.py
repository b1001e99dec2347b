"""`sslvnet compare`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from typing import Any

from sslvnet.cli.arguments import add_command, add_json, count
from sslvnet.cli.output import CLEAN, as_json, print_summary
from sslvnet.errors import UserError


def register(group: Any) -> None:
    purpose = "Run two models over one dataset or archive, and show what would change."
    command = add_command(group, "compare", purpose, _compare)
    add = command.add_argument
    add("source", metavar="DATASET|ARCHIVE", help="A label table, an ODIR folder, or an archive.")
    add(
        "--model",
        action="append",
        required=True,
        help="A bundle, or 'bundled'. Give it twice: the model in use, then the candidate.",
    )
    add("--out", required=True, help="The folder or URL for the page and the figures.")
    add("--manifest", help="For an archive, as in `screen`.")
    add("--pattern", help="For an archive, as in `screen`.")
    add("--fields", type=count, help="For an archive, as in `screen`.")
    add("--limit", type=count, help="For an archive: only this many files, newest first.")
    add_json(command)


def _compare(arguments: Namespace) -> int:
    if len(arguments.model) != 2:
        raise UserError("Give --model twice: the model in use, then the candidate.")
    from sslvnet.workflows.compare import Comparison, compare

    given = ("source", "out", "manifest", "pattern", "fields", "limit")
    settings = {name: getattr(arguments, name) for name in given}
    with redirect_stdout(sys.stderr):
        report = compare(Comparison(models=tuple(arguments.model), **settings))
    if arguments.json:
        print(as_json(report))
    else:
        print_summary(_summary(report))
    return CLEAN


def _summary(report: dict[str, Any]) -> dict[str, Any]:
    from sslvnet.evaluation.ablation_tables import interval_text

    def change(cell: dict[str, float] | None) -> str:
        return "n/a" if cell is None else "{value:+.3f} ({low:+.3f} to {high:+.3f})".format(**cell)

    figures = [
        {"figure": name, "a": interval_text(cells["a"]), "b": interval_text(cells["b"])}
        | {"b - a": change(cells["difference"])}
        for name, cells in report.get("paired", {}).get("overall", {}).items()
        if cells["a"] or cells["b"]
    ]
    return {
        **{f"model_{side}": model["model_id"] for side, model in report["models"].items()},
        "images": report["images"],
        "unread_files": len(report["unread"]),
        "seen_images_left_out": report.get("seen_images_left_out"),
        **report["changes"],
        **{
            f"{unit}_for_graders": "{a[for_graders]:,} with A, {b[for_graders]:,} with B".format(
                **load
            )
            for unit, load in report["workload"].items()
        },
        "page": report["page"],
        "figures": figures,
    }
