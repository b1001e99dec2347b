"""`sslvnet report`."""

from argparse import Namespace
from typing import Any

from sslvnet.cli.arguments import add_command, add_out
from sslvnet.cli.output import CLEAN


def register(group: Any) -> None:
    purpose = "Write OUT/report/index.html, and print its address."
    add_out(add_command(group, "report", purpose, _report))


def _report(arguments: Namespace) -> int:
    from sslvnet.report.links import Links
    from sslvnet.report.morning import write_report
    from sslvnet.results.sql.database import open_results

    database = open_results(arguments.out, arguments.db)
    write_report(database)
    print(Links(database.record.out).page())
    return CLEAN
