"""A one-machine cluster with its dashboard, on loopback and behind a token."""

import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from sslvnet.cluster.session import LOOPBACK, QUIET, private_home


def serve(port: int, dashboard_port: int, metrics_port: int) -> int:
    """Runs until interrupted. Jobs inherit this environment, and so its credentials."""
    token = os.environ.get("RAY_AUTH_TOKEN") or _token_file().read_text().strip()
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    ports = {"port": port, "dashboard-port": dashboard_port, "metrics-export-port": metrics_port}
    ports |= {"dashboard-agent-listen-port": 0, "min-worker-port": 0, "max-worker-port": 0}
    command = [
        sys.executable,
        "-m",
        "ray.scripts.scripts",
        "start",
        "--head",
        "--block",
        "--disable-usage-stats",
    ]
    command += ["--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1"]
    command += [f"--{name}={number}" for name, number in ports.items()]
    with private_home() as home:
        environment = os.environ | QUIET | LOOPBACK
        environment |= {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "HOME": home,
            "PATH": tools,
            # There is no other node to hand work to, so draining only delays Ctrl-C.
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
        }
        ray = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: ray.terminate())
        while not listening(dashboard_port):
            with suppress(subprocess.TimeoutExpired):
                return ray.wait(0.2)
        where = "$RAY_AUTH_TOKEN" if "RAY_AUTH_TOKEN" in os.environ else _token_file()
        print(
            f"Dashboard: http://127.0.0.1:{dashboard_port}\nToken: in {where}\nStop with Ctrl-C.",
            flush=True,
        )
        return ray.wait()


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _token_file() -> Path:
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(secrets.token_hex(32))
    return path
