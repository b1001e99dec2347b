"""The commands that are jobs. A job's flags are generated from the fields of its settings."""

import argparse
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import MISSING, fields
from typing import Any, Literal, get_args, get_origin

from sslvnet.cli.arguments import add_command, add_json
from sslvnet.cli.output import (
    ATTENTION,
    CLEAN,
    FAILED,
    as_json,
    as_text,
    print_night,
    print_summary,
)
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.workflows.jobs import JOBS, CalibrateJob, EvaluateJob, Job, ScreenJob

NESTED = ("recipe", "architecture")
_ADDRESS = "A Ray head's HOST:PORT. Default: $RAY_ADDRESS, or a private Ray on this machine."


def register(group: Any) -> None:
    for name, kind in JOBS.items():
        command = add_command(group, name, kind.__doc__ or "", _run_job)
        _add_settings(command, kind)
        if name not in ("evaluate", "calibrate"):
            command.add_argument("--address", help=_ADDRESS)
        add_json(command)

    command = add_command(group, "run", "Run the job in a YAML spec.", _run_job)
    command.add_argument(
        "spec", metavar="SPEC", nargs="?", help="Left out only inside a submitted job."
    )
    command.add_argument("--address", help=_ADDRESS)
    add_json(command)

    purpose = "Write an untrained bundle, for timing and tests."
    command = add_command(group, "init-model", purpose, _init_model)
    command.add_argument("--preset", choices=ARCHITECTURES, default="small")
    command.add_argument("--out", required=True, help="The new bundle's folder or URL.")


def _add_settings(command: argparse.ArgumentParser, kind: Any) -> None:
    """Values stay text here. `specs.make_job` validates them, as it does a spec's."""
    for field in sorted(fields(kind), key=lambda field: field.default is not MISSING):
        description, flag = field.metadata["description"], "--" + field.name.replace("_", "-")
        more: dict[str, Any] = {"required": field.default is MISSING}
        if field.metadata.get("positional"):
            command.add_argument(field.name, metavar=field.name.upper(), help=description)
            continue
        if "flag" in field.metadata:
            flag, description = field.metadata["flag"], f"{description} May be repeated."
            more |= {"action": "append", "dest": field.name, "metavar": flag[2:].upper()}
        elif field.name in NESTED:
            more |= {"action": "append", "metavar": "KEY=VALUE"}
        elif field.type is bool:
            more["action"] = argparse.BooleanOptionalAction if field.default else "store_true"
        elif field.default not in (None, MISSING):
            description += f" Default: {field.default}."
        if get_origin(field.type) is Literal:
            more["choices"] = get_args(field.type)
        command.add_argument(flag, help=description, default=argparse.SUPPRESS, **more)


def job_of(arguments: Namespace) -> Job:
    from sslvnet.workflows.specs import make_job, read_spec

    if arguments.command not in JOBS:
        from sslvnet.cluster.submit import submitted_spec

        spec = read_spec(arguments.spec) if arguments.spec else submitted_spec()
        return make_job(spec, arguments.spec or "the submitted spec")
    values = {
        key: value
        for key, value in vars(arguments).items()
        if key not in ("command", "handler", "address", "json")
    }
    for key in values.keys() & NESTED:
        pairs = (setting.partition("=") for setting in values[key])
        values[key] = {name: None if text == "null" else text for name, _, text in pairs}
    return make_job(values | {"job": arguments.command}, arguments.command)


def _init_model(arguments: Namespace) -> int:
    from sslvnet.training.untrained import init_model

    bundle = init_model(arguments.preset, arguments.out)
    print(f"Wrote {bundle.model_id} to {bundle.location}")
    return CLEAN


def _run_job(arguments: Namespace) -> int:
    job = job_of(arguments)
    with redirect_stdout(sys.stderr):
        summary = _run(job, getattr(arguments, "address", None))
    if arguments.json:
        print(as_json(summary))
    else:
        (print_night if isinstance(job, ScreenJob) else print_summary)(summary)
    for problem in summary.get("problems", ()):
        print(f"sslvnet: {as_text(problem)}", file=sys.stderr)
    return {"failed": FAILED, "attention": ATTENTION}.get(summary.get("outcome", ""), CLEAN)


def _run(job: Job, address: str | None) -> dict[str, Any]:
    match job:
        case ScreenJob():
            from sslvnet.workflows.screen import screen

            return screen(job, address)
        case EvaluateJob():
            from sslvnet.workflows.evaluate import evaluate

            return evaluate(job)
        case CalibrateJob():
            from sslvnet.workflows.calibrate import calibrate

            return calibrate(job)
    from sslvnet.workflows.train import train

    return train(job, address)
