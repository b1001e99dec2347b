"""Run a command, and turn its outcome into an exit code."""

import io
import logging
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from sslvnet.cli.output import as_json, as_text, print_night, print_summary
from sslvnet.cli.parser import NESTED, build_parser
from sslvnet.errors import Busy, UserError, describe
from sslvnet.jobs import JOBS, CalibrateJob, EvaluateJob, Job, ScreenJob

CLEAN, FAILED, BAD_INPUT, ATTENTION, BUSY, INTERRUPTED = 0, 1, 2, 3, 4, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    warnings.filterwarnings("ignore", category=FutureWarning)
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        # The storage libraries' errors name their cause. Anything else is a bug, and keeps its traceback.
        from_store = isinstance(error, OSError) or type(error).__module__.startswith("botocore")
        if not from_store and not isinstance(error, UserError):
            raise
        print(f"sslvnet: {as_text(describe(error))}", file=sys.stderr)
        return BUSY if isinstance(error, Busy) else FAILED if from_store else BAD_INPUT


def job_of(arguments: Namespace) -> Job:
    from sslvnet.specs import make_job, read_spec

    if arguments.command not in JOBS:
        from sslvnet.cluster.submit import submitted_spec

        spec = read_spec(arguments.spec) if arguments.spec else submitted_spec()
        return make_job(spec, arguments.spec or "the submitted spec")
    values = {
        key: value
        for key, value in vars(arguments).items()
        if key not in ("command", "address", "json")
    }
    for key in values.keys() & NESTED:
        pairs = (setting.partition("=") for setting in values[key])
        values[key] = {name: None if text == "null" else text for name, _, text in pairs}
    return make_job(values | {"job": arguments.command}, arguments.command)


def _dispatch(arguments: Namespace) -> int:
    match arguments.command:
        case "results" | "report":
            from sslvnet.cli import results

            return (results.results if arguments.command == "results" else results.report)(
                arguments
            )
        case "init-model":
            from sslvnet.training.untrained import init_model

            bundle = init_model(arguments.preset, arguments.out)
            print(f"Wrote {bundle.model_id} to {bundle.location}")
            return CLEAN
        case "cluster":
            from sslvnet.cluster.local import serve

            return serve(arguments.port, arguments.dashboard_port, arguments.metrics_port)
        case "submit":
            from sslvnet.cluster.submit import submit
            from sslvnet.specs import read_spec

            job_of(arguments)
            return submit(read_spec(arguments.spec), arguments.address, arguments.detach)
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
            from sslvnet.nightly import screen

            return screen(job, address)
        case EvaluateJob():
            from sslvnet.evaluation.evaluate import evaluate

            return evaluate(job)
        case CalibrateJob():
            from sslvnet.evaluation.recalibrate import calibrate

            return calibrate(job)
    from sslvnet.cluster.train import train

    return train(job, address)
