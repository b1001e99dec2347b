"""Jobs on a head and a second node, with tokens on."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml

from sslvnet.cluster.local import listening
from sslvnet.cluster.session import LOOPBACK, QUIET, private_home
from sslvnet.io import storage
from sslvnet.results.record import Record
from tests import helpers
from tests.helpers import ROOT, SSLVNET, free_port, kill, named, running, sslvnet, wait_for

TOKEN = "a-token-for-this-test"
# `ray start --address` refuses to join in the mode that keeps Ray on loopback.
SECOND_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
node = Node(RayParams(
    gcs_address=f"127.0.0.1:{sys.argv[1]}", node_ip_address="127.0.0.1", num_cpus=1,
    num_gpus=int(sys.argv[2]), object_store_memory=300_000_000, dashboard_agent_listen_port=0,
    no_monitor=True,
))
signal.pause()
"""


class Cluster:
    def __init__(self, stack, **variables):
        self.stack, self.port, self.metrics = stack, free_port(), free_port()
        self.dashboard = f"http://127.0.0.1:{free_port()}"
        self.environment = (
            os.environ
            | QUIET
            | LOOPBACK
            | variables
            | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN}
        )
        self.environment |= {
            "HOME": stack.enter_context(private_home()),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

    def head(self, gpus=0):
        settings = {
            "node-ip-address": "127.0.0.1",
            "port": self.port,
            "dashboard-port": self.dashboard.split(":")[-1],
            "metrics-export-port": self.metrics,
            "dashboard-agent-listen-port": 0,
            "min-worker-port": 0,
            "max-worker-port": 0,
            "object-store-memory": 300_000_000,
            "temp-dir": self.stack.enter_context(
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            ),
            "num-cpus": 1,
            "num-gpus": gpus,
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return self.start(
            [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block", *flags], 1
        )

    def node(self, gpus=0, prefix=()):
        return self.start([*prefix, sys.executable, "-c", SECOND_NODE, self.port, gpus], 2)

    def start(self, command, nodes):
        process = self.stack.enter_context(running(command, env=self.environment))
        wait_for(lambda: process.poll() is not None or self.live_nodes() == nodes)
        assert process.poll() is None
        return process

    def live_nodes(self):
        reply = self.get("/api/v0/nodes")
        return reply and sum(node["state"] == "ALIVE" for node in reply["data"]["result"]["result"])

    def get(self, path, base=None):
        request = urllib.request.Request(
            (base or self.dashboard) + path, headers={"Authorization": f"Bearer {TOKEN}"}
        )
        try:
            return json.load(urllib.request.urlopen(request, timeout=30))
        except OSError:
            return None

    @contextmanager
    def submitting(self, folder, **spec):
        """The job runs during the block, and must then succeed."""
        path, log = folder / f"{spec['job']}.yaml", folder / f"{spec['job']}.log"
        path.write_text(yaml.safe_dump(spec))
        user = os.environ | {"RAY_AUTH_TOKEN": TOKEN}
        command = [*SSLVNET, "submit", path, "--address", self.dashboard]
        with log.open("w") as file, running(command, env=user, stdout=file, stderr=file) as process:

            def until(condition):
                wait_for(lambda: condition() or process.poll() is not None)
                assert process.poll() is None, log.read_text()

            yield until
            assert process.wait(400) == 0, log.read_text()
        assert f"{self.dashboard}/#/jobs/sslvnet-{spec['job']}" in log.read_text()


def monitoring_queries():
    folder = ROOT / "cluster/monitoring"
    panels = json.loads((folder / "grafana-dashboard.json").read_text())["panels"]
    rules = yaml.safe_load((folder / "alerts.yml").read_text())["groups"][0]["rules"]
    # An alert's query, less its threshold, is what must have data while all is well.
    return [t["expr"] for panel in panels for t in panel["targets"]] + [
        r["expr"].rsplit(" ", 2)[0] for r in rules
    ]


def start_prometheus(cluster, folder):
    config = yaml.safe_load((ROOT / "cluster/monitoring/prometheus.yml").read_text())
    (folder / "token").write_text(TOKEN)
    config["global"]["scrape_interval"], config["rule_files"] = (
        "2s",
        [str(ROOT / "cluster/monitoring/alerts.yml")],
    )
    config["scrape_configs"][0]["authorization"]["credentials_file"] = str(folder / "token")
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{cluster.metrics}"]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address, program = (
        f"127.0.0.1:{free_port()}",
        helpers.needs(shutil.which("prometheus"), "Prometheus"),
    )
    command = [
        program,
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address={address}",
    ]
    cluster.stack.enter_context(running(command, stderr=subprocess.DEVNULL))
    return lambda query: cluster.get(
        "/api/v1/query?query=" + urllib.parse.quote(query), f"http://{address}"
    )["data"]["result"]


@pytest.mark.parametrize("bucket", ["seaweedfs"], indirect=True)
def test_pretrain_finetune_and_screen_survive_losing_a_worker_and_a_node(
    bucket, postgres, tmp_path
):
    dataset, uris = (
        helpers.write_dataset(f"{bucket}/data", 16),
        helpers.write_archive(f"{bucket}/archive", 400),
    )
    with ExitStack() as stack:
        cluster = Cluster(stack, SSLVNET_DB=postgres)
        nodes = [cluster.head(), cluster.node()]
        ask = start_prometheus(cluster, tmp_path)
        training = {"preset": "tiny", "workers": 2}

        with cluster.submitting(
            tmp_path,
            job="pretrain",
            images=f"{bucket}/data/images",
            hold_out=dataset,
            out=f"{bucket}/ssl",
            **training,
        ):
            stranger = os.environ | {"HOME": str(tmp_path)}
            for user in (stranger, stranger | {"RAY_AUTH_TOKEN": "wrong"}):
                refused = sslvnet(
                    "submit",
                    tmp_path / "pretrain.yaml",
                    "--address",
                    cluster.dashboard,
                    env=user,
                    code=2,
                )
                assert "refused the request" in refused.stderr

        with cluster.submitting(
            tmp_path,
            job="finetune",
            dataset=dataset,
            init=f"{bucket}/ssl",
            out=f"{bucket}/run",
            epochs=8,
            recipe={"patience": 8},
            **training,
        ) as until:
            until(lambda: storage.exists(f"{bucket}/run/history.json"))
            (worker,) = named(nodes[1], "RayTrainWorker")
            kill([worker])
            assert not storage.exists(f"{bucket}/run/model")
        assert len(json.loads(storage.read(f"{bucket}/run/history.json"))) == 8

        out = f"{bucket}/out"
        with cluster.submitting(
            tmp_path,
            job="screen",
            archive=f"{bucket}/archive",
            out=out,
            model=f"{bucket}/run/model",
            commit_seconds=0.2,
        ) as until:
            until(lambda: Record(out).results.numbers() and named(nodes[1], "ScreenRetinas"))
            kill(helpers.family(nodes[1]))
            assert len(helpers.parquet_rows(out)) < len(uris)
        for rows in (
            helpers.parquet_rows(out),
            helpers.sql(out, "SELECT * FROM results", postgres),
        ):
            assert sorted((row["uri"], row["status"]) for row in rows) == sorted(
                (uri, "screened") for uri in uris
            )

        wait_for(lambda: all(map(ask, monitoring_queries())), 90)
        wait_for(
            lambda: (
                [s["value"][1] for s in ask('sum(ray_sslvnet_files{status="screened"})')] == ["400"]
            ),
            60,
        )
        assert float(ask("max(max_over_time(ray_sslvnet_backlog[10m]))")[0]["value"][1]) > 0
        visible = json.dumps(cluster.get("/api/jobs/")) + "".join(
            log.read_text() for log in tmp_path.glob("*.log")
        )
        assert (
            "sslvnet-screen" in visible and "testing-secret" not in visible and TOKEN not in visible
        )


def test_each_gpu_gets_one_actor_and_one_worker_and_unseen_paths_are_refused(tmp_path, tiny):
    dataset, hidden = helpers.write_dataset(tmp_path / "data", 16), tmp_path / "hidden"
    helpers.write_archive(tmp_path / "archive", 64)
    helpers.write_archive(hidden, 2)
    masked = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        hidden,
    ]
    helpers.needs(
        shutil.which("unshare") and subprocess.run([*masked, "true"]).returncode == 0,
        "mount namespaces",
    )
    with ExitStack() as stack:
        cluster = Cluster(stack)
        nodes = [cluster.head(gpus=1), cluster.node(gpus=1, prefix=masked)]

        def one_each(name):
            return [len(named(node, name)) for node in nodes] == [1, 1]

        with cluster.submitting(
            tmp_path,
            job="screen",
            archive=str(tmp_path / "archive"),
            out=str(tmp_path / "out"),
            model=tiny,
        ) as until:
            until(lambda: one_each("ScoreRetinas"))
        assert (
            sum(bool(row["gradcam_other"]) for row in helpers.parquet_rows(tmp_path / "out")) == 64
        )
        with cluster.submitting(
            tmp_path,
            job="finetune",
            dataset=dataset,
            out=str(tmp_path / "run"),
            preset="tiny",
            workers=2,
        ) as until:
            until(lambda: one_each("RayTrainWorker"))

        (tmp_path / "unseen.yaml").write_text(
            f"job: screen\narchive: {hidden}\nout: {tmp_path}/o2\nmodel: {tiny}"
        )
        plain = [
            "ray",
            "job",
            "submit",
            "--address",
            cluster.dashboard,
            "--",
            "sslvnet",
            "run",
            tmp_path / "unseen.yaml",
        ]
        done = subprocess.run(plain, env=cluster.environment, capture_output=True, text=True)
        assert done.returncode == 1 and f"cannot see {hidden}" in done.stdout
        assert Record(str(tmp_path / "o2")).results.numbers() == []


def test_the_local_cluster_hands_back_a_jobs_exit_code(tmp_path):
    ports = {flag: free_port() for flag in ("--port", "--dashboard-port", "--metrics-port")}
    user, address = (
        os.environ | {"HOME": str(tmp_path)},
        f"http://127.0.0.1:{ports['--dashboard-port']}",
    )
    (tmp_path / "empty").mkdir()
    (tmp_path / "job.yaml").write_text(
        f"job: screen\narchive: {tmp_path}/empty\nout: {tmp_path}/$HOME"
    )
    with running(
        [*SSLVNET, "cluster", *(part for pair in ports.items() for part in pair)],
        env=user,
        stdout=subprocess.PIPE,
    ) as cluster:
        assert address in cluster.stdout.readline().decode()
        assert listening(ports["--dashboard-port"])
        assert (
            "empty_archive"
            in sslvnet(
                "submit", tmp_path / "job.yaml", "--address", address, env=user, code=3
            ).stdout
        )
        assert (tmp_path / "$HOME/runs").exists()
        wait_for(lambda: listening(ports["--metrics-port"]))
        sockets = [
            s
            for member in helpers.family(cluster)
            if member.is_running()
            for s in member.net_connections()
        ]
        assert {s.laddr.ip for s in sockets} <= {"127.0.0.1", "::ffff:127.0.0.1"}
        cluster.terminate()
        cluster.wait(60)
        assert not listening(ports["--port"])
