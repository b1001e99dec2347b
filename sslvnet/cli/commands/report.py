"""`sslvnet report`."""

import logging
from argparse import Namespace
from typing import Any

from sslvnet.cli.arguments import add_command, add_out
from sslvnet.cli.output import CLEAN
from sslvnet.errors import UserError


def register(group: Any) -> None:
    purpose = "Write OUT/report/index.html, and print its address."
    command = add_out(add_command(group, "report", purpose, _report))
    command.add_argument("--to", metavar="FILE", help="Save a page here, and leave OUT's alone.")
    command.add_argument("--site", help="Only this site's visits. Needs --to.")
    command.add_argument("--patient", help="Only this patient's visits. Needs --to.")


def _report(arguments: Namespace) -> int:
    from sslvnet.io import storage
    from sslvnet.report.links import Links
    from sslvnet.report.morning import render_report, write_report
    from sslvnet.report.status import page_is_behind
    from sslvnet.results.sql.database import open_results

    to = arguments.to and storage.resolve(arguments.to)
    if not to and (arguments.site or arguments.patient):
        raise UserError("OUT's own page holds every visit. Add --to FILE for a narrower one.")
    if to and not (storage.is_local(to) and to.lower().endswith((".html", ".htm"))):
        raise UserError(f"--to takes a file on this machine that ends in .html, unlike {to}.")
    database = open_results(arguments.out, arguments.db)
    record = database.record
    if to and to.startswith(record.out + "/"):
        raise UserError(f"Save the page outside {record.out}: an erasure would not renew it.")
    links = Links(record, inside=not to)
    if to:
        page = render_report(database, links, arguments.site, arguments.patient)
        storage.write(to, page.encode())
    # Others may be using a page whose links outlast these credentials.
    elif not links.temporary or page_is_behind(record):
        write_report(database)
    if links.temporary:
        logging.getLogger(__name__).warning(
            "These credentials are temporary, and the link ends with them, often within an hour. "
            "For a week's link, set SSLVNET_LINK_KEY_ID and SSLVNET_LINK_SECRET to lasting keys."
        )
    print(to or links.page())
    return CLEAN
