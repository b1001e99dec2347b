"""Join the given Ray cluster, or start a private one that stays on loopback."""

import logging
import os
import re
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sslvnet.errors import Outage, UserError, describe
from sslvnet.system.hardware import has_gpu

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}
# Without this, Ray finds the LAN address by opening a socket towards a public one, and binds it.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
ANSWER_SECONDS = 10
_OBJECT_STORE_BYTES = 2**30
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_PRIVATE = "sslvnet-private"


def cluster_address(address: str | None) -> str | None:
    """None means a private Ray. Inside a Ray job, RAY_ADDRESS names the job's cluster."""
    address = address or os.environ.get("RAY_ADDRESS")
    if address and not re.fullmatch(r"auto|local|[^/]+:\d{1,5}", address):
        raise UserError(
            f"{address} is not a HOST:PORT of a Ray head. For a dashboard's URL, use `sslvnet submit`."
        )
    return None if address in ("", "local") else address


def is_private() -> bool:
    """Whether this process started the Ray that it uses, which therefore cannot grow."""
    import ray

    return bool(ray.get_runtime_context().namespace == _PRIVATE)


def is_loopback(address: str) -> bool:
    return bool(re.match(r"(https?://)?(127\.[\d.]+|localhost)(:|/|$)", address))


@contextmanager
def private_home() -> Iterator[str]:
    """A HOME for Ray, whose config file stops the head asking cloud metadata addresses.

    It links to everything in the real one, so that workers still find credentials and caches.
    """
    real = Path.home()
    with suppress(OSError):
        (real / ".cache").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="sslvnet-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for entry in real.iterdir() if os.access(real, os.R_OK) else ():
            with suppress(FileExistsError):
                Path(home, entry.name).symlink_to(entry)
        yield home


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    os.environ.update(QUIET | (LOOPBACK if address is None or is_loopback(address) else {}))
    # Or a thread of Ray Data's that outlived the session would start a Ray with Ray's defaults.
    os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
    # Ray Data's own actors make Ray's core print a harmless error on every run.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address is None:
        # At Ray's low default priority, any other busy process starves the workers.
        os.environ.setdefault("RAY_worker_niceness", "0")  # noqa: SIM112
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    elif address != "auto":
        _require_answer(address)
    import ray

    if ray.is_initialized():
        yield
        return
    with private_home() as home:
        try:
            ours = signal.getsignal(signal.SIGTERM)
            with _silenced():
                _join(address) if address else _start(home)
            # Ray's handler exits at once, where the caller's may stop cleanly.
            if callable(ours) and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, ours)
            yield
        finally:
            ray.shutdown()


@contextmanager
def _silenced() -> Iterator[None]:
    """Ray's core writes to the file descriptors themselves as it starts. Its failures are raised."""
    kept = {number: os.dup(number) for number in (1, 2)}
    try:
        with open(os.devnull, "w") as nowhere:
            for number in kept:
                os.dup2(nowhere.fileno(), number)
        yield
    finally:
        for number, copy in kept.items():
            os.dup2(copy, number)
            os.close(copy)


def _require_answer(address: str) -> None:
    """Ray would go on calling a dead head for minutes. A live one greets each caller."""
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), ANSWER_SECONDS) as head:
            head.sendall(_HTTP2_GREETING)
            answer = head.recv(4)
    except OSError as error:
        raise Outage(f"The Ray head at {address} does not answer: {describe(error)}.") from error
    if answer == b"HTTP":
        raise UserError(
            f"{address} is a web server, not a Ray head's own port (usually 6379). "
            "For a dashboard, use `sslvnet submit`."
        )


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from error
    except (ConnectionError, RuntimeError) as error:
        raise Outage(f"Cannot join the Ray cluster at {address}: {error}") from error


def _start(home: str) -> None:
    import ray

    real_home = str(Path.home())
    os.environ["HOME"] = home
    try:
        ray.init(
            "local",
            namespace=_PRIVATE,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            # Only with a GPU do pixels pass through it. Ray then gives it 30% of the memory.
            object_store_memory=None if has_gpu() else _OBJECT_STORE_BYTES,
        )
    finally:
        os.environ["HOME"] = real_home
