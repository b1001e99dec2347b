"""The deployment files are valid for their tools."""

import json
import os
import shutil
import subprocess
import uuid
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
import sqlalchemy as sa
import yaml

from sslvnet.cli.main import main
from tests.helpers import ROOT, needs
from tests.rows import commit, row

SECRETS = dict.fromkeys(
    ("S3_ACCESS_KEY", "S3_SECRET_KEY", "POSTGRES_PASSWORD", "RAY_AUTH_TOKEN", "GRAFANA_PASSWORD"),
    "x",
)


def tool(name, *arguments, **options):
    return subprocess.run(
        [needs(shutil.which(name), name), *arguments], capture_output=True, text=True, **options
    )


def test_ray_up_file():
    schema = Path(find_spec("ray").origin).parent / "autoscaler/ray-schema.json"
    jsonschema.validate(
        yaml.safe_load((ROOT / "cluster/aws.yaml").read_text()), json.loads(schema.read_text())
    )


@pytest.mark.skipif(
    "SSLVNET_TEST_KUBERAY_CRDS" not in os.environ, reason="needs $SSLVNET_TEST_KUBERAY_CRDS"
)
@pytest.mark.parametrize("kind", ["raycluster", "rayjob"])
def test_kuberay_manifests(kind):
    def closed(node):
        """Kubernetes drops unknown keys silently, so refuse them here."""
        if isinstance(node, dict):
            more = (
                {"additionalProperties": False}
                if node.get("type") == "object" and "properties" in node
                else {}
            )
            return {key: closed(value) for key, value in node.items()} | more
        return node

    crd = Path(os.environ["SSLVNET_TEST_KUBERAY_CRDS"], f"ray.io_{kind}s.yaml").read_text()
    version = next(
        v for v in yaml.load(crd, yaml.CSafeLoader)["spec"]["versions"] if v["name"] == "v1"
    )
    manifest = yaml.safe_load((ROOT / f"cluster/kuberay/{kind}.yaml").read_text())
    jsonschema.Draft7Validator(closed(version["schema"]["openAPIV3Schema"])).validate(manifest)


def test_compose_has_no_default_secret_and_stays_on_loopback():
    command = (
        "-f",
        ROOT / "deploy/compose.yaml",
        "--env-file",
        os.devnull,
        "config",
        "--format",
        "json",
    )
    services = json.loads(tool("docker-compose", *command, env=SECRETS).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {
        "127.0.0.1"
    }
    for name in SECRETS:
        assert name in tool("docker-compose", *command, env=SECRETS | {name: ""}).stderr


def test_systemd_units():
    done = tool("systemd-analyze", "verify", *(ROOT / "deploy/systemd").iterdir())
    assert (done.returncode, done.stderr) == (0, "")


def test_alerts_fire(tmp_path):
    folder = ROOT / "cluster/monitoring"
    assert (
        tool("promtool", "check", "config", "--syntax-only", folder / "prometheus.yml").returncode
        == 0
    )
    series = {
        'ray_sslvnet_last_success_timestamp{out="o"}': "0x30",
        'ray_sslvnet_files{out="o",status="screened"}': "80x30",
        'ray_sslvnet_files{out="o",status="failed"}': "1x20 20x9",
    }
    checks = [
        {
            "expr": f'count(ALERTS{{alertname="{name}"}}) or vector(0)',
            "eval_time": when,
            "exp_samples": [{"labels": "{}", "value": firing}],
        }
        for name in ("ScreeningMissedLastNight", "ScreeningFailureSpike")
        for when, firing in (("10h", 0), ("28h", 1))
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    plan = {"rule_files": [str(folder / "alerts.yml")], "evaluation_interval": "1h"}
    plan["tests"] = [{"interval": "1h", "input_series": inputs, "promql_expr_test": checks}]
    (tmp_path / "test.yml").write_text(yaml.safe_dump(plan))
    done = tool("promtool", "test", "rules", tmp_path / "test.yml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_reader_role_reads_and_cannot_write(tmp_path, postgres, capsys):
    role = f"r{uuid.uuid4().hex}"
    with commit(tmp_path, postgres, [row("1", "refer")]).connect() as connection:
        connection.exec_driver_sql(
            (ROOT / "deploy/roles/reader.sql").read_text().replace("sslvnet_reader", role)
        )
        connection.exec_driver_sql(f"ALTER ROLE {role} LOGIN PASSWORD 'reader'")
    url = sa.make_url(postgres).set(username=role, password="reader").render_as_string(False)
    assert main(["results", "worklist", str(tmp_path), "--db", url]) == 0
    assert main(["results", "rebuild", str(tmp_path), "--db", url]) == 2
    printed = capsys.readouterr()
    assert "/a/1" in printed.out and "permission denied" in printed.err
