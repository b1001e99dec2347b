"""`sslvnet verdicts`."""

import sys
from argparse import Namespace
from typing import Any

from sslvnet.cli.arguments import add_actions, add_command, add_json, add_out, count, day
from sslvnet.cli.output import ATTENTION, CLEAN, as_json, as_text, print_summary, print_table

_COUNTS = ("visits", "graded", "cleared", "sampled", "misses")
_FIGURES = {"sensitivity": ".3f", "specificity": ".3f", "kappa": ".3f", "missed": ",.0f"}


def register(group: Any) -> None:
    actions = add_actions(add_command(group, "verdicts", "Take graders' verdicts, and use them."))
    sheet, intake, agreement, labels = (
        add_out(add_command(actions, name, purpose, handler))
        for name, purpose, handler in (
            ("sheet", "Write the ungraded visits and a sample of cleared ones.", _sheet),
            ("import", "Add the verdicts of a sheet or table: all of them, or none.", _import),
            ("agreement", "Measure the model against the graders, and list misses.", _agreement),
            ("labels", "Write a table for finetune, calibrate and evaluate.", _labels),
        )
    )
    for command in (sheet, labels):
        command.add_argument("--to", required=True, metavar="FILE", help="Ends in .xlsx or .csv.")
    for command in (sheet, agreement):
        command.add_argument(
            "--since", type=day, help="From this day of screening (UTC), as 2026-01-31."
        )
    sheet.add_argument("--site", help="Only this site's visits.")
    sheet.add_argument("--limit", type=count, help="At most this many visits, besides the sample.")
    sheet.add_argument(
        "--sample",
        metavar="SIZE",
        help="How many cleared visits: a number, or a share. Default: 5%%, and at least 20.",
    )
    intake.add_argument("table", metavar="TABLE", help="A CSV, xlsx or Parquet file.")
    intake.add_argument("--grader", metavar="NAME", help="For the rows that name none.")
    intake.add_argument(
        "--skip-unmatched", action="store_true", help="Leave out, and name, rows with no visit."
    )
    intake.add_argument(
        "--no-report",
        dest="report",
        action="store_false",
        help="Leave OUT/report to the next night.",
    )
    agreement.add_argument("--until", type=day, help="Up to and including this day.")
    agreement.add_argument(
        "--latest", action="store_true", help="Judge today's results, even if they came later."
    )
    labels.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="FINDING",
        help="Graders look for this finding and no other. May be repeated.",
    )
    for command in (sheet, intake, agreement, labels):
        add_json(command)


def _sheet(arguments: Namespace) -> int:
    from sslvnet.workflows.verdicts import write_sheet

    options = {name: getattr(arguments, name) for name in ("site", "since", "limit", "sample")}
    return _show(write_sheet(arguments.out, arguments.to, arguments.db, **options), arguments)


def _import(arguments: Namespace) -> int:
    from sslvnet.workflows.verdicts import BadRows, import_verdicts

    options = {name: getattr(arguments, name) for name in ("grader", "skip_unmatched", "report")}
    try:
        done = import_verdicts(arguments.out, arguments.table, arguments.db, **options)
    except BadRows as error:
        _warn(error.rows)
        raise
    _warn([*(f"Left out {line}" for line in done["left_out"]), *done["refiled"]])
    counts = {name: len(done[name]) for name in ("left_out", "refiled")}
    _show(done if arguments.json else done | counts, arguments)
    unexpected = done["refiled"] or (done["left_out"] and not arguments.skip_unmatched)
    return ATTENTION if unexpected else CLEAN


def _agreement(arguments: Namespace) -> int:
    from sslvnet.workflows.verdicts import agreement

    options = {name: getattr(arguments, name) for name in ("since", "until", "latest")}
    found = agreement(arguments.out, arguments.db, **options)
    if arguments.json:
        return _show(found, arguments)
    rows = [_line("all", found["overall"])]
    for by in ("site", "camera", "model"):
        rows += [_line(f"{by} {row[by] or 'unknown'}", row) for row in found[f"by_{by}"]]
    print_table(["", *_COUNTS, *_FIGURES], rows)
    print("\nIn brackets: 95% intervals. 'missed' estimates the misses among all cleared visits.")
    if found["overall"]["missed"] is None:
        print("No random sample of cleared visits is graded yet. `verdicts sheet` draws one.")
    if unread := found["overall"]["cleared_ungradable"]:
        print(f"Graders found {unread:,} of the cleared visits ungradable.")
    if misses := found["misses"]:
        print("\nCleared by the model, and referred by a grader:")
        print_table(list(misses[0]), (list(miss.values()) for miss in misses))
    return CLEAN


def _line(group: str, row: dict[str, Any]) -> list[Any]:
    def figure(name: str, form: str) -> str:
        cells = (row[name + end] for end in ("", "_low", "_high"))
        return "{} ({} to {})".format(*("?" if c is None else format(c, form) for c in cells))

    return [group, *(row[name] for name in _COUNTS), *map(figure, _FIGURES, _FIGURES.values())]


def _labels(arguments: Namespace) -> int:
    from sslvnet.workflows.verdicts import write_labels

    done = write_labels(arguments.out, arguments.to, arguments.db, only=arguments.only)
    return _show(done, arguments)


def _show(summary: dict[str, Any], arguments: Namespace) -> int:
    print(as_json(summary)) if arguments.json else print_summary(summary)
    return CLEAN


def _warn(lines: list[str]) -> None:
    for line in lines:
        print(as_text(line), file=sys.stderr)
