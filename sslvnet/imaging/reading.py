"""From a file's location to its retina."""

from sslvnet.imaging.formats import NotScored
from sslvnet.imaging.retina import Retina, load_retina
from sslvnet.io import storage


def read_retina(uri: str, size: int) -> Retina:
    """The model's input for the file at `uri`. Raises `NotScored`."""
    return load_retina(read_file(uri), storage.name_of(uri), size)


def read_file(uri: str, first_bytes: int | None = None) -> bytes:
    """Raises `NotScored`, with the status `deferred`."""
    try:
        return storage.read(uri, first_bytes)
    # Each store has its own errors, and none of them is the file's fault.
    except Exception as error:
        raise NotScored("deferred", storage.read_problem(error), str(error)[:200]) from error
