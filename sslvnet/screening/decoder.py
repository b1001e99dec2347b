"""Decode in a child process, so that a file which crashes or hangs a codec costs only its own row."""

import errno
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from functools import lru_cache
from typing import IO, cast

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
            _send(self._pipe, (data, name, self.size, self.seconds))
            return pickle.load(self._pipe)
        except TimeoutError:
            return failed("decoder_timeout")
        except (EOFError, OSError, pickle.UnpicklingError):
            return failed("decoder_crash")

    def _start(self) -> subprocess.Popen[bytes]:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            child = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
        with ours:
            self._pipe = _as_file(ours)
            ours.settimeout(_START_SECONDS)
            try:
                pickle.load(self._pipe)
            except (EOFError, TimeoutError) as error:
                child.kill()
                raise RuntimeError("The decoder process did not start.") from error
            ours.settimeout(self.seconds)
        return child


@lru_cache(16)
def shared_decoder(size: int, seconds: float, number: int = 0) -> Decoder:
    """This process's decoder. One that drops out of the cache closes its pipe, and so ends."""
    return Decoder(size, seconds)


def _as_file(end: socket.socket) -> IO[bytes]:
    """pickle reads and writes a file's large buffers in place. A roomy socket saves wake-ups."""
    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**21)
    return cast(IO[bytes], end.makefile("rwb"))


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, 5)
    pipe.flush()


def _serve(pipe: IO[bytes]) -> None:
    # Ctrl-C and systemd signal every process. The parent decides when this one stops.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    cv2.setNumThreads(1)
    keep_freed_memory(_KEPT_BYTES)
    limit_memory()
    _send(pipe, "ready")
    while True:
        try:
            signal.alarm(0)
            data, name, size, seconds = pickle.load(pipe)
            # If the parent dies, nothing else would end a codec that hangs.
            signal.alarm(int(min(seconds, 10**6)) + 10)
            retina = load_retina(data, name, size, picture=True)
            _send(pipe, (retina, measure(retina)))
        except NotScored as problem:
            _send(pipe, problem)
        # Part of a message may be left in the pipe, so no answer can follow.
        except MemoryError:
            os._exit(errno.ENOMEM)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            os._exit(0)


if __name__ == "__main__":
    _serve(_as_file(socket.socket(fileno=int(sys.argv[1]))))
