"""`sslvnet submit` and `sslvnet cluster`."""

from argparse import Namespace
from typing import Any

from sslvnet.cli.arguments import add_command


def register(group: Any) -> None:
    purpose = "Run a spec on a cluster, through the Ray Jobs API."
    command = add_command(group, "submit", purpose, _submit)
    command.add_argument("spec", metavar="SPEC")
    command.add_argument(
        "--address",
        default="http://127.0.0.1:8265",
        help="The dashboard's URL. Default: %(default)s.",
    )
    command.add_argument("--detach", action="store_true", help="Return once the job is submitted.")

    purpose = "Run a Ray cluster and its dashboard on this machine's loopback."
    command = add_command(group, "cluster", purpose, _serve)
    for flag, port in (("--port", 6379), ("--dashboard-port", 8265), ("--metrics-port", 8080)):
        command.add_argument(flag, type=int, default=port, help="Default: %(default)s.")


def _submit(arguments: Namespace) -> int:
    from sslvnet.cluster.submit import submit
    from sslvnet.workflows.specs import make_job, read_spec

    spec = read_spec(arguments.spec)
    make_job(spec, arguments.spec)
    return submit(spec, arguments.address, arguments.detach)


def _serve(arguments: Namespace) -> int:
    from sslvnet.cluster.local import serve

    return serve(arguments.port, arguments.dashboard_port, arguments.metrics_port)
