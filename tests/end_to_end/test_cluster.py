"""Jobs under Ray's real autoscaler, which start from a head with no workers."""

import json
import os
import shutil
import socket
import subprocess
import urllib.parse

import pytest
import yaml

from sslvnet.cluster.local import listening
from sslvnet.cluster.pipeline import FEW_FILES
from sslvnet.io import storage
from sslvnet.results.record import Record
from sslvnet.system.hardware import TEST_DEVICE, has_gpu
from tests import helpers
from tests.end_to_end.clusters import TOKEN, autoscaling, with_own_mount
from tests.helpers import ROOT, SSLVNET, free_port, kill, running, sslvnet, summary, wait_for

FILES = FEW_FILES + 8
KEEP_DEVICES = "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """An archive, and the bundled model's results for it on a private Ray."""
    folder = tmp_path_factory.mktemp("private")
    helpers.write_archive(folder / "archive", FILES)
    summary("screen", folder / "archive", "--out", folder / "out")
    return str(folder / "archive"), results(folder / "out")


def results(out):
    """Every row and picture, less what names the run."""
    rows = sorted(helpers.parquet_rows(out), key=lambda row: row["uri"])
    for row in rows:
        for name in ("run_id", "part", "screened_at", "recorded_at"):
            del row[name]
        row |= {
            n: storage.read(v) for n, v in row.items() if v and n.startswith(("gradcam", "retina"))
        }
    assert len(rows) == FILES and all(row["retina"] for row in rows)
    return rows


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
def test_screening_and_training_start_from_no_workers_and_survive_losing_them(
    bucket, postgres, private, tmp_path
):
    dataset = helpers.write_dataset(f"{bucket}/data", 16)
    uris = helpers.write_archive(f"{bucket}/archive", 400)
    with autoscaling({"cpu": ({"CPU": 1}, 2)}, SSLVNET_DB=postgres) as cluster:
        ask = start_prometheus(cluster, tmp_path)
        training = {"preset": "tiny", "workers": 2}

        assert [node.get("CPU", 0) for node in cluster.nodes()] == [0]
        first = tmp_path / "first"
        # The cluster's own database belongs to the last run below.
        spec = {"archive": private[0], "out": str(first), "db": str(first / "results.db")}
        with cluster.submitting(tmp_path, job="screen", **spec) as until:
            until((first / "retinas").exists)
            for _, raylet in cluster.workers("ScreenRetinas"):
                cluster.lose_node(raylet)
            assert len(list(first.glob("retinas/*/*.jpg"))) < FILES
        assert results(first) == private[1]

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
            (worker, node), (_, other_node) = cluster.workers("RayTrainWorker")
            assert node != other_node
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
            until(
                lambda: Record(out).results.numbers() and len(cluster.workers("ScreenRetinas")) == 2
            )
            (survivor, _), (_, lost) = cluster.workers("ScreenRetinas")
            cluster.lose_node(lost)
            assert len(helpers.parquet_rows(out)) < len(uris)
            # The other node's actor is not started again: it goes on to the last few blocks.
            wait_for(lambda: not survivor.is_running())
            assert len(storage.filesystem(out).find(f"{out}/retinas")) > 300
        for rows in (
            helpers.parquet_rows(out),
            helpers.sql(out, "SELECT * FROM results", postgres),
        ):
            assert sorted((row["uri"], row["status"]) for row in rows) == sorted(
                (uri, "screened") for uri in uris
            )

        screened = f'sum(ray_sslvnet_files{{status="screened",out="{out}"}})'
        wait_for(lambda: all(map(ask, monitoring_queries())), 90)
        wait_for(
            lambda: [s["value"][1] for s in ask(screened)] == ["400"],
            60,
        )
        assert float(ask("max(max_over_time(ray_sslvnet_backlog[10m]))")[0]["value"][1]) > 0
        visible = json.dumps(cluster.get("/api/jobs/")) + "".join(
            log.read_text() for log in tmp_path.glob("*.log")
        )
        assert (
            "sslvnet-screen" in visible and "testing-secret" not in visible and TOKEN not in visible
        )


def test_each_gpu_gets_one_actor_or_worker_and_what_cannot_work_is_refused(private, tiny, tmp_path):
    dataset, hidden = helpers.write_dataset(tmp_path / "data", 16), tmp_path / "hidden"
    helpers.write_archive(hidden, 2)
    nodes = {"cpu": ({"CPU": 1}, 1), "gpu": ({"CPU": 1, "GPU": 1}, 2)}
    with autoscaling(nodes, with_own_mount(hidden), **{TEST_DEVICE: "cpu"}) as cluster:

        def one_each(name):
            found = [node for _, node in cluster.workers(name)]
            return len(found) == len(set(found)) == 2

        def screen(archive, out, *flags, code):
            where = ["--out", tmp_path / out, "--address", cluster.address, "--model", tiny]
            return sslvnet("screen", archive, *where, *flags, env=cluster.user, code=code)

        first = tmp_path / "first"
        with cluster.submitting(
            tmp_path, job="screen", archive=private[0], out=str(first)
        ) as until:
            until(lambda: cluster.workers("ScoreRetinas"))
        assert results(first) == private[1]
        assert helpers.sql(first, "SELECT device FROM runs") == [{"device": "cpu"}]

        training = {
            "dataset": dataset,
            "out": str(tmp_path / "run"),
            "preset": "tiny",
            "workers": 2,
        }
        with cluster.submitting(tmp_path, job="finetune", **training) as until:
            until(lambda: one_each("RayTrainWorker"))

        second = {"archive": private[0], "out": str(tmp_path / "out"), "model": tiny}
        with cluster.submitting(tmp_path, job="screen", device="gpu", **second) as until:
            until(lambda: one_each("ScoreRetinas"))
            cluster.lose_node(cluster.workers("ScoreRetinas")[0][1])
        assert [bool(r["gradcam_other"]) for r in helpers.parquet_rows(second["out"])] == [
            True
        ] * FILES

        assert f"cannot see {hidden}" in screen(hidden, "unseen", code=1).stderr
        assert Record(str(tmp_path / "unseen")).results.numbers() == []

        # With Ray's own client, and with no test device to stand in for the GPUs.
        spec = second | {"job": "screen", "out": str(tmp_path / "unusable")}
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(spec))
        real = json.dumps(
            {"env_vars": {TEST_DEVICE: "", "CUDA_VISIBLE_DEVICES": "", KEEP_DEVICES: "1"}}
        )
        plain = ["ray", "job", "submit", "--address", cluster.dashboard, "--runtime-env-json", real]
        plain += ["--", "sslvnet", "run", tmp_path / "job.yaml"]
        done = subprocess.run(plain, env=cluster.environment, capture_output=True, text=True)
        assert done.returncode == 1 and "holds a GPU that torch cannot use" in done.stdout
        assert Record(spec["out"]).results.numbers() == []

        # No node comes to replace the last GPU.
        last = second | {"out": str(tmp_path / "last"), "wait": 8, "max_workers": 1}
        with cluster.submitting(tmp_path, code=1, job="screen", **last) as until:
            assert len(until(lambda: cluster.workers("ScoreRetinas"))) == 1
            cluster.lose_every_node()
        assert "Gave up after waiting" in (said := (tmp_path / "screen.log").read_text())
        assert "to go on with" in said and "Traceback" not in said


@pytest.mark.parametrize("hung", [False, True])
def test_a_dead_head_is_an_outage(tmp_path, tiny, hung, monkeypatch, capsys):
    from sslvnet.cli.main import main

    for module in ("session", "submit"):
        monkeypatch.setattr(f"sslvnet.cluster.{module}.ANSWER_SECONDS", 0.2)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    helpers.write_archive(tmp_path / "a", 2)
    spec = {"job": "screen", "archive": f"{tmp_path}/a", "out": f"{tmp_path}/out", "model": tiny}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(spec))
    with socket.socket() as head:
        head.bind(("127.0.0.1", 0))
        if hung:
            head.listen()
        address = f"127.0.0.1:{head.getsockname()[1]}"
        for command, where in (("run", address), ("submit", f"http://{address}")):
            assert main([command, str(tmp_path / "job.yaml"), "--address", where]) == 1
            assert "does not answer" in capsys.readouterr().err


def test_the_local_cluster_hands_back_a_jobs_exit_code_and_waits_only_so_long(tmp_path):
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

        helpers.write_archive(tmp_path / "a", 2)
        head = f"127.0.0.1:{ports['--port']}"
        waiting = ["--out", tmp_path / "o", "--address", head, "--device=gpu", "--wait=3"]
        if not has_gpu():
            said = sslvnet("screen", tmp_path / "a", *waiting, env=user, code=1).stderr
            assert "Waiting up to 1 s for 1 GPU" in said and "Gave up after waiting 3 s" in said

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
