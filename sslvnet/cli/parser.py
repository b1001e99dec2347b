"""The command line, gathered from the files in `commands/`."""

import argparse
import importlib
import pkgutil

from sslvnet import __version__
from sslvnet.cli import commands


def build_parser() -> argparse.ArgumentParser:
    """The parsed arguments hold `handler`, which takes them and returns the exit code."""
    parser = argparse.ArgumentParser(
        prog="sslvnet", description="Batch screening of retinal photographs."
    )
    parser.add_argument("--version", action="version", version=__version__)
    group = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        importlib.import_module(module.name).register(group)
    return parser
