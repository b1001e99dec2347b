"""`sslvnet story`."""

from argparse import Namespace
from itertools import groupby
from typing import Any

from sslvnet.cli.arguments import add_command, add_json, add_out
from sslvnet.cli.output import CLEAN, as_json, as_text, print_table

_LINES = (
    ("site", "issuer", "patient_id", "visit_date", "eye", "field", "camera"),
    (
        "decision",
        "reason",
        "urgency",
        "labels",
        "findings",
        "dr_grade",
        "risk",
        "quality",
        "graded",
    ),
    ("probabilities",),
    ("grader", "graded_on", "source", "note", "to", "detail"),
    ("model_id", "run_id", "content_hash"),
)


def register(group: Any) -> None:
    purpose = "Show a patient's or a visit's files, results, moves, retractions and verdicts."
    command = add_out(add_command(group, "story", purpose, _story))
    whose = command.add_mutually_exclusive_group(required=True)
    whose.add_argument("--patient", metavar="ID")
    whose.add_argument("--visit", metavar="ID", help="A visit_id of the worklist.")
    command.add_argument("--site", help="The site, or the ID's issuer, if several have this ID.")
    add_json(command)


def _story(arguments: Namespace) -> int:
    from sslvnet.workflows.story import story

    whose = {name: getattr(arguments, name) for name in ("patient", "site", "visit")}
    told = story(arguments.out, arguments.db, **whose)
    if arguments.json:
        print(as_json(told))
        return CLEAN
    if visits := told["visits"]:
        print_table(list(visits[0]), (list(visit.values()) for visit in visits))
    else:
        print("Not on the worklist today.")
    for time, events in groupby(told["events"], lambda event: as_text(event["time"])):
        print(f"\n{time} UTC")
        for event in events:
            _print_event(event)
    for model, limits in told["models"].items():
        print(f"\nmodel {as_text(model)}")
        for name, value in (limits or {"thresholds": "not recorded; see its bundle.json"}).items():
            if as_text(value):
                print(f"  {name}: {as_text(value)}")
    return CLEAN


def _print_event(event: dict[str, Any]) -> None:
    subject = event.get("uri") or event.get("verdict") or event["visit_id"]
    print(f"  {event['event']} {as_text(subject)}")
    for names in _LINES:
        if cells := [
            f"{name}: {as_text(event[name])}" for name in names if as_text(event.get(name))
        ]:
            print(f"      {'; '.join(cells)}")
