"""Run a command, and turn its outcome into an exit code."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from sslvnet.cli.output import BAD_INPUT, BUSY, FAILED, INTERRUPTED, as_text
from sslvnet.cli.parser import build_parser
from sslvnet.errors import Busy, Outage, UserError, describe, is_explained


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    warnings.filterwarnings("ignore", category=FutureWarning)
    try:
        return int(arguments.handler(arguments))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        if not is_explained(error):
            raise
        print(f"sslvnet: {as_text(describe(error))}", file=sys.stderr)
        if isinstance(error, Busy):
            return BUSY
        return (
            BAD_INPUT if isinstance(error, UserError) and not isinstance(error, Outage) else FAILED
        )
