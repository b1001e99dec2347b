"""Keep one decoder within its memory, whatever a file claims."""

import resource
import sys
from pathlib import Path

import numpy as np

from sslvnet.imaging.formats import failed

DECODING_BYTES = 1_050_000_000
"""For a file and all that its codec makes of it. An actor and its model take the rest of 1.5 GB."""
_CEILING = 1_100_000_000


def held_for(data: bytes) -> int:
    """The actor and its decoder each hold the file."""
    return 2 * len(data)


def reserve(held_bytes: int, working_bytes: float) -> None:
    """Refuse what would not fit. Codecs report a failed allocation as damage, so try one first."""
    if (needed := held_bytes + working_bytes) > DECODING_BYTES:
        detail = f"decoding needs {needed / 1e9:.2f} GB; the limit is {DECODING_BYTES / 1e9} GB"
        raise failed("too_large", detail)
    np.empty(int(working_bytes), np.uint8)


def is_out_of_memory(error: Exception) -> bool:
    """OpenCV and libjpeg say it in words."""
    return isinstance(error, MemoryError) or "Insufficient memory" in str(error)


def limit_memory() -> None:
    """Make this process's allocations fail past the ceiling, for files whose headers mislead."""
    if sys.platform == "linux":
        mapped = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or soft > mapped + _CEILING:
            resource.setrlimit(resource.RLIMIT_DATA, (mapped + _CEILING, hard))
