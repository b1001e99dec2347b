"""Ray's real autoscaler on one machine: a head with no workers, and tokens on."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import yaml

from sslvnet.cluster.session import LOOPBACK, QUIET, private_home
from tests.helpers import SSLVNET, family, free_port, kill, named, needs, running, wait_for

TOKEN = "a-token-for-this-test"
_PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
_HEAD_ID, _HEAD_TYPE = "f" * 51 + "00000", "ray.head.default"
_STORE_BYTES = 300_000_000


class Cluster:
    def __init__(self, stack, node_types, variables, prefix):
        self.stack, self.metrics = stack, free_port()
        self.address, self.dashboard = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.user = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN}
        """The environment of someone who may use the cluster."""
        self.environment = self.user | QUIET | LOOPBACK | variables
        self.environment |= {
            "HOME": stack.enter_context(private_home()),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        Path(folder, "cluster.yaml").write_text(yaml.safe_dump(self._config(node_types)))
        settings = {
            "node-ip-address": "127.0.0.1",
            "port": self.address.split(":")[-1],
            "dashboard-port": self.dashboard.split(":")[-1],
            "metrics-export-port": self.metrics,
            "dashboard-agent-listen-port": 0,
            "min-worker-port": 0,
            "max-worker-port": 0,
            "object-store-memory": _STORE_BYTES,
            "temp-dir": folder,
            "num-cpus": 0,
            "autoscaling-config": f"{folder}/cluster.yaml",
        }
        command = [*prefix, sys.executable, "-m", "ray.scripts.scripts", "start", "--head"]
        command += ["--block", *(f"--{name}={value}" for name, value in settings.items())]
        autoscaler = {
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": _HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD_ID,
            "RAY_NODE_TYPE_NAME": _HEAD_TYPE,
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_worker_niceness": "0",
            "RAY_health_check_initial_delay_ms": "1000",
            "RAY_health_check_period_ms": "1000",
        }
        self.head = stack.enter_context(running(command, env=self.environment | autoscaler))
        wait_for(lambda: self.head.poll() is not None or self.nodes())
        assert self.head.poll() is None

    def _config(self, node_types):
        types = {_HEAD_TYPE: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}}
        for name, (resources, most) in node_types.items():
            shape = resources | {"object_store_memory": _STORE_BYTES}
            types[name] = {"resources": shape, "node_config": {}, "max_workers": most}
        switches = ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check")
        provider = {"type": "external", "module": _PROVIDER, "launch_multiple": True}
        provider |= {"head_node_id": _HEAD_ID, "gcs_address": self.address}
        commands = ("initialization", "setup", "head_setup", "worker_setup")
        commands += ("head_start_ray", "worker_start_ray")
        return {
            "cluster_name": "sslvnet-test",
            "max_workers": sum(most for _, most in node_types.values()),
            "idle_timeout_minutes": 30,
            "provider": provider | dict.fromkeys(switches, True),
            "head_node_type": _HEAD_TYPE,
            "available_node_types": types,
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
        } | {f"{name}_commands": [] for name in commands}

    def nodes(self):
        """The resources of each live node, the head among them."""
        reply = self.get("/api/v0/nodes")
        listed = reply["data"]["result"]["result"] if reply else []
        return [node["resources_total"] for node in listed if node["state"] == "ALIVE"]

    def workers(self, title):
        """The processes with this in their title, each with the raylet of its node."""
        found = []
        for process in named(self.head, title):
            try:
                raylet = next(p for p in process.parents() if p.name() == "raylet")
                found.append((process, raylet))
            except (psutil.Error, StopIteration):
                continue
        return found

    def lose_node(self, raylet):
        kill(family(raylet))

    def lose_every_node(self):
        """For good: the autoscaler, which started them, is stopped first."""
        (autoscaler,) = [
            p for p in named(self.head, "--autoscaling-config") if p.ppid() == self.head.pid
        ]
        autoscaler.suspend()
        kill(autoscaler.children(recursive=True))

    def get(self, path, base=None):
        request = urllib.request.Request(
            (base or self.dashboard) + path, headers={"Authorization": f"Bearer {TOKEN}"}
        )
        try:
            return json.load(urllib.request.urlopen(request, timeout=30))
        except OSError:
            return None

    @contextmanager
    def submitting(self, folder, code=0, **spec):
        """The job runs during the block, and must then end with `code`. It logs to JOB.log."""
        path, log = folder / f"{spec['job']}.yaml", folder / f"{spec['job']}.log"
        path.write_text(yaml.safe_dump(spec))
        command = [*SSLVNET, "submit", path, "--address", self.dashboard]
        with (
            log.open("w") as file,
            running(command, env=self.user, stdout=file, stderr=file) as process,
        ):

            def until(condition):
                found = wait_for(lambda: condition() or process.poll() is not None)
                assert process.poll() is None, log.read_text()
                return found

            yield until
            assert process.wait(400) == code, log.read_text()
        assert f"{self.dashboard}/#/jobs/sslvnet-{spec['job']}" in log.read_text()


def with_own_mount(folder):
    """The start of a command that alone sees a tiny, empty file system at `folder`."""
    script = 'mount -t tmpfs -o size=8k none "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    works = shutil.which("unshare") and subprocess.run([*prefix, "true"]).returncode == 0
    return needs(works, "mount namespaces") and prefix


@contextmanager
def autoscaling(node_types, prefix=(), **variables):
    """`node_types` maps a name to (one node's resources, the most nodes)."""
    with ExitStack() as stack:
        yield Cluster(stack, node_types, variables, prefix)
