"""Where an export may go, and how it gets there whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.results.record import Record


def allowed(record: Record, destination: str) -> str:
    destination = storage.resolve(destination)
    if f"{destination}/".startswith((record.results.folder + "/", record.state + "/")):
        raise UserError("An export cannot go among the results themselves.")
    return destination


@contextmanager
def publishing(destination: str) -> Iterator[str]:
    """A local path to write, which becomes `destination` on success."""
    if storage.is_local(destination) and storage.is_folder(destination):
        raise UserError(f"{destination} is a folder. Give the name of a file.")
    with tempfile.TemporaryDirectory() as scratch:
        local = destination if storage.is_local(destination) else storage.join(scratch, "export")
        with storage.replacing(local) as draft:
            yield draft
        if local != destination:
            storage.filesystem(destination).put_file(local, destination)
