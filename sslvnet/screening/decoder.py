"""Decode in a child process, so that a file which crashes or hangs a codec costs only its own row."""

import errno
import os
import signal
import subprocess
import sys
import threading
from functools import lru_cache
from multiprocessing.connection import Connection, Pipe

import cv2

from sslvnet.imaging.formats import NotScored, failed
from sslvnet.imaging.memory import limit_memory
from sslvnet.imaging.quality import Measures, measure
from sslvnet.imaging.retina import Retina, load_retina
from sslvnet.imaging.tags import read_tags
from sslvnet.system.allocator import keep_freed_memory

_START_SECONDS = 120
_KEPT_BYTES = 128 * 2**20
_CHILDS_FAULTS = ("decoder_crash", "decoder_timeout", "out_of_memory")


class Decoder:
    """Its child starts with the first file."""

    def __init__(self, size: int, seconds: float) -> None:
        self.size, self.seconds = size, seconds
        self._turn = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def __call__(self, data: bytes, name: str) -> tuple[Retina, Measures]:
        """Raises `NotScored`. A file is blamed only when it has ended two children in a row."""
        with self._turn:
            for _ in range(2):
                child = self._child = self._child or self._start()
                answer = self._ask(data, name)
                if not isinstance(answer, NotScored):
                    return answer
                if answer.reason not in _CHILDS_FAULTS:
                    raise answer
                child.kill()
                self._child = None
                if child.wait() == errno.ENOMEM:
                    answer = failed("out_of_memory")
                answer.tags, problem = read_tags(data), answer
        raise problem

    def _ask(self, data: bytes, name: str) -> tuple[Retina, Measures] | NotScored:
        try:
            self._pipe.send((name, self.size))
            self._pipe.send_bytes(data)
            return self._pipe.recv() if self._pipe.poll(self.seconds) else failed("decoder_timeout")
        except (EOFError, OSError):
            return failed("decoder_crash")

    def _start(self) -> subprocess.Popen[bytes]:
        self._pipe, theirs = Pipe()
        with theirs:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
            )
        if not self._pipe.poll(_START_SECONDS):
            child.kill()
            raise RuntimeError("The decoder process did not start.")
        self._pipe.recv()
        return child


@lru_cache(16)
def shared_decoder(size: int, seconds: float, number: int = 0) -> Decoder:
    """This process's decoder. One that drops out of the cache closes its pipe, and so ends."""
    return Decoder(size, seconds)


def _serve(pipe: Connection) -> None:
    # Ctrl-C and systemd signal every process. The parent decides when this one stops.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    cv2.setNumThreads(1)
    keep_freed_memory(_KEPT_BYTES)
    limit_memory()
    pipe.send(True)
    while True:
        try:
            name, size = pipe.recv()
            retina = load_retina(pipe.recv_bytes(), name, size, picture=True)
            pipe.send((retina, measure(retina)))
        except NotScored as problem:
            pipe.send(problem)
        # Part of a message may be left in the pipe, so no answer can follow.
        except MemoryError:
            os._exit(errno.ENOMEM)
        except (EOFError, ConnectionError):
            return


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
