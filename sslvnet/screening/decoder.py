"""Decode in a child process, so that a file which crashes or hangs a codec costs only its own row."""

import subprocess
import sys
import threading
from functools import lru_cache
from multiprocessing.connection import Connection, Pipe

import cv2

from sslvnet.imaging.formats import NotScored, failed
from sslvnet.imaging.quality import Measures, measure
from sslvnet.imaging.retina import Retina, load_retina
from sslvnet.imaging.tags import read_tags
from sslvnet.system.allocator import keep_freed_memory

_START_SECONDS = 120


class Decoder:
    def __init__(self, size: int, seconds: float) -> None:
        self.size, self.seconds = size, seconds
        self._turn = threading.Lock()
        self._started: bool | None = None

    def __call__(self, data: bytes, name: str) -> tuple[Retina, Measures]:
        """Raises `NotScored`. A file is blamed only when it has ended two children in a row."""
        with self._turn:
            for _ in range(2):
                self._await_start()
                try:
                    self._pipe.send((name, self.size))
                    self._pipe.send_bytes(data)
                    if self._pipe.poll(self.seconds):
                        answer = self._pipe.recv()
                        break
                    answer = failed("decoder_timeout")
                except (EOFError, OSError):
                    answer = failed("decoder_crash")
                answer.tags = read_tags(data)
                self._child.kill()
                self._child.wait()
                self._start()
        if isinstance(answer, NotScored):
            raise answer
        return answer

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self._child = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL
            )
        self._started = False

    def _await_start(self) -> None:
        if self._started is None:
            self._start()
        if not self._started:
            if not self._pipe.poll(_START_SECONDS):
                raise RuntimeError("The decoder process did not start.")
            self._started = self._pipe.recv()


@lru_cache(16)
def shared_decoder(size: int, seconds: float, number: int = 0) -> Decoder:
    """This process's decoder. One that drops out of the cache closes its pipe, and so ends."""
    return Decoder(size, seconds)


def _serve(pipe: Connection) -> None:
    cv2.setNumThreads(1)
    keep_freed_memory()
    pipe.send(True)
    while True:
        try:
            name, size = pipe.recv()
            retina = load_retina(pipe.recv_bytes(), name, size)
            pipe.send((retina, measure(retina)))
        except NotScored as problem:
            pipe.send(problem)
        except EOFError:
            return


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
