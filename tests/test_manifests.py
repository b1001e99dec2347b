"""The deployment files are valid for their tools."""

import json
import os
import re
import shlex
import shutil
import subprocess
import uuid
from fnmatch import fnmatchcase
from pathlib import Path

import boto3
import jsonschema
import pytest
import sqlalchemy as sa
import yaml
from aiobotocore.client import AioBaseClient
from botocore.client import BaseClient

from sslvnet.cli.main import main
from sslvnet.io import storage
from sslvnet.results.lock import s3_client
from sslvnet.results.sql import tables
from tests.helpers import ROOT, free_port, needs, sslvnet, write_archive
from tests.rows import commit, row

SECRETS = dict.fromkeys(
    ("S3_ACCESS_KEY", "S3_SECRET_KEY", "POSTGRES_PASSWORD", "RAY_AUTH_TOKEN", "GRAFANA_PASSWORD"),
    "x",
)
# The right that a call needs, where their names differ.
S3_RIGHTS = {
    "s3:HeadObject": "s3:GetObject",
    "s3:ListObjectsV2": "s3:ListBucket",
    "s3:DeleteObjects": "s3:DeleteObject",
}


def tool(name, *arguments, **options):
    return subprocess.run(
        [needs(shutil.which(name), name), *arguments], capture_output=True, text=True, **options
    )


def allows(role, action, resource):
    """Conditions are not evaluated."""
    return any(
        action in rule["Action"] and any(fnmatchcase(resource, arn) for arn in rule["Resource"])
        for rule in load(f"deploy/roles/{role}.json")["Statement"]
    )


def record_calls(monkeypatch):
    """A growing list of every AWS call that this process makes, with its parameters."""
    calls = []
    for client in (BaseClient, AioBaseClient):

        def recorded(self, operation, asked, call=client._make_api_call):
            calls.append((f"{self.meta.service_model.service_name}:{operation}", asked))
            return call(self, operation, asked)

        monkeypatch.setattr(client, "_make_api_call", recorded)
    return calls


def load(path):
    return yaml.safe_load((ROOT / path).read_text())


def test_ray_up_launches_each_node_type_with_the_heads_rights(monkeypatch, tmp_path, moto_endpoint):
    """Ray's own launcher, against a mock of EC2."""
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
    from ray.autoscaler._private.util import prepare_config, validate_config

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_endpoint)
    text = (ROOT / "cluster/aws.yaml").read_text()
    region = load("cluster/aws.yaml")["provider"]["region"]
    assert set(re.findall(r"\b[a-z]{2}-[a-z]+-\d\b", text)) == {region}
    assert f"--env=AWS_DEFAULT_REGION={region}" in load("cluster/aws.yaml")["docker"]["run_options"]
    subnet = boto3.client("ec2", region).describe_subnets()["Subnets"][0]["SubnetId"]
    for name in ("sslvnet-head", "sslvnet-screening"):
        boto3.client("iam").create_instance_profile(InstanceProfileName=name)
    config = prepare_config(yaml.safe_load(re.sub("subnet-0+", subnet, text)))
    validate_config(config)
    config = AWSNodeProvider.bootstrap_config(config)
    assert not boto3.client("iam").list_roles()["Roles"], "Ray made its own, broad role"
    calls = record_calls(monkeypatch)
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
    for kind in config["available_node_types"].values():
        (node,) = provider.create_node(kind["node_config"], {}, 1)
        assert node in provider.non_terminated_nodes({})
        provider.set_node_tags(node, {"ray-node-status": "up-to-date"})
    provider.terminate_nodes(provider.non_terminated_nodes({}))
    head, *workers = (asked for action, asked in calls if action == "ec2:RunInstances")
    assert "InstanceMarketOptions" not in head and len(workers) == 2
    assert all(allows("ec2-head", action, "arn:aws:ec2:r:1:instance/i") for action, _ in calls)
    for worker in workers:
        role = f"arn:aws:iam::1:role/{worker['IamInstanceProfile']['Name']}"
        image = worker["ImageId"].replace("resolve:ssm:", f"arn:aws:ssm:{region}::parameter")
        assert allows("ec2-head", "iam:PassRole", role)
        assert allows("ec2-head", "ssm:GetParameters", image)


@pytest.mark.parametrize("bucket", ["moto"], indirect=True)
def test_each_command_stays_within_its_s3_policy(bucket, screen, monkeypatch, tmp_path, capsys):
    archive, out = "s3://retina-archive/photographs", "s3://retina-results/screening"
    for name in ("retina-archive", "retina-results"):
        s3_client().create_bucket(Bucket=name)
    files, calls = write_archive(archive, 4), record_calls(monkeypatch)
    sheet, verdicts = str(tmp_path / "sheet.csv"), tmp_path / "verdicts.csv"
    verdicts.write_text("patient_id,verdict,grader\n0,refer,A\n")

    def run(role, *commands):
        assert [main(command) for command in commands] == [0] * len(commands), capsys.readouterr()
        assert calls
        # HeadBucket only asks the region, which a refusal names too.
        for action, asked in (call for call in calls if call[0] != "s3:HeadBucket"):
            arn = "/".join([f"arn:aws:s3:::{asked['Bucket']}", *filter(None, [asked.get("Key")])])
            keys = [f"{arn}/{each['Key']}" for each in asked.get("Delete", {}).get("Objects", ())]
            for resource in keys or [arn]:
                assert allows(role, S3_RIGHTS.get(action, action), resource), (
                    role,
                    action,
                    resource,
                )
        calls.clear()

    screen(archive, out, model="bundled")
    run(
        "s3-screening", ["retract", out, files[3], "--why", "misfiled"], ["verify", out, "--repair"]
    )
    run(
        "s3-grader",
        ["results", "worklist", out],
        ["verdicts", "sheet", out, "--to", sheet],
        ["verdicts", "import", out, str(verdicts)],
        ["report", out],
    )
    page = storage.read(f"{out}/report/index.html").decode()
    linked = set(re.findall(r"/(retina-(?:archive|results)/[\w/.-]+)\?", page))
    assert linked and all(
        allows("s3-links", "s3:GetObject", f"arn:aws:s3:::{key}") for key in linked
    )
    run("s3-erase", ["erase", out, "--patient", "0", "--yes"])
    for role in ("s3-screening", "s3-grader", "s3-links"):
        assert not allows(
            role, "s3:DeleteObject", "arn:aws:s3:::retina-results/screening/retinas/a"
        )


def test_only_workers_run_on_spot_nodes():
    backfill = load("cluster/kuberay/rayjob.yaml")["spec"]
    cluster = load("cluster/kuberay/raycluster.yaml")["spec"]
    assert backfill["rayClusterSpec"] == cluster and backfill["entrypoint"].endswith("--device gpu")
    submitter = load("deploy/cronjob.yaml")["spec"]["jobTemplate"]["spec"]["template"]
    for pod in (cluster["headGroupSpec"]["template"], submitter):
        assert pod["spec"]["nodeSelector"] == {"karpenter.sh/capacity-type": "on-demand"}
        assert pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
    assert load("jobs/nightly-gpu.yaml") == load("jobs/nightly.yaml") | {"device": "gpu"}


def test_the_cuda_image_asks_for_gpus_and_for_the_cuda_that_torch_pins():
    stage = (ROOT / "deploy/Dockerfile").read_text().partition("FROM base AS cuda")[2]
    settings = " ".join(re.findall(r"^ENV (.*)", stage, re.MULTILINE))
    pinned = re.search(r"cuda-toolkit==(\d+\.\d+)", (ROOT / "constraints.txt").read_text())[1]
    wanted = {"NVIDIA_VISIBLE_DEVICES=all", f"NVIDIA_REQUIRE_CUDA=cuda>={pinned}"}
    assert set(shlex.split(settings)) >= wanted | {"HOME=/home/sslvnet"}


def test_the_cronjob_retries_when_the_head_is_down():
    job = load("deploy/cronjob.yaml")["spec"]["jobTemplate"]["spec"]
    (command,) = job["template"]["spec"]["containers"][0]["args"]
    command = command.replace("/jobs/nightly.yaml", str(ROOT / "jobs/nightly-gpu.yaml"))
    command = command.replace("sslvnet-head-svc:8265", f"127.0.0.1:{free_port()}")
    assert "127.0.0.1" in command
    done = sslvnet(*shlex.split(command)[1:], code=1)
    (final,) = job["podFailurePolicy"]["rules"]
    assert done.returncode not in final["onExitCodes"]["values"] and job["backoffLimit"] > 0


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
    link_port = services["ray"]["environment"]["SSLVNET_LINK_ENDPOINT"].rpartition(":")[2]
    assert link_port == services["s3"]["ports"][0]["published"]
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
        for name in (*tables.metadata.tables, *tables.VIEWS):
            granted = f"SELECT has_table_privilege('{role}', '{name}', 'SELECT')"
            assert connection.exec_driver_sql(granted).scalar(), name
        connection.exec_driver_sql(f"ALTER ROLE {role} LOGIN PASSWORD 'reader'")
    url = sa.make_url(postgres).set(username=role, password="reader").render_as_string(False)
    assert main(["results", "worklist", str(tmp_path), "--db", url]) == 0
    assert main(["results", "rebuild", str(tmp_path), "--db", url]) == 2
    printed = capsys.readouterr()
    assert "/a/1" in printed.out and "permission denied" in printed.err
