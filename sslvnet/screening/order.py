"""What the driver asks of the workers."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

import pyarrow as pa

from sslvnet.model.bundle import Bundle
from sslvnet.screening.job import ScreenJob


@dataclass(slots=True)
class Work:
    """One file to read."""

    uri: str
    version: str
    size: int
    modified: float
    bad_name: bool = False


@dataclass(frozen=True, kw_only=True)
class Order:
    work: Iterable[pa.Table]
    """Tables of `Work`, newest first. They can be gone through once."""
    files: int
    known: Container[str]
    """Content hashes that need no scoring. It pickles, at 8 bytes a hash."""
    job: ScreenJob
    bundle: Bundle
    out: str
    shared: tuple[str, ...]
    """Paths that every node must see. Nodes that join later check the first, which stays."""
    note_device: Callable[[str, str], None]
    """Takes a device and the precision that it scored in, for the run's record."""
