import os
import subprocess
import sys
import tempfile
import uuid
from dataclasses import replace

# Set before any library can read it: no test may reach outside loopback or the user's files.
for name in [n for n in os.environ if n.startswith(("AWS_", "RAY_")) or n == "SSLVNET_DB"]:
    del os.environ[name]
_scratch = tempfile.TemporaryDirectory(prefix="sslvnet-tests-")
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    HF_HUB_OFFLINE="1",
    OMP_NUM_THREADS="1",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    SSLVNET_CACHE=_scratch.name,
)

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, Phase, settings

from sslvnet.cluster.local import listening
from sslvnet.io import storage
from sslvnet.model.bundle import read_bundle
from sslvnet.results.lock import s3_client
from sslvnet.results.sql.engine import parse_url
from sslvnet.screening.job import ScreenJob
from sslvnet.workflows import screen as nightly
from tests import helpers

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def moto_endpoint():
    port = helpers.free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with helpers.running(command, stderr=subprocess.DEVNULL):
        helpers.wait_for(lambda: listening(port))
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(params=["moto", "seaweedfs"])
def bucket(request, monkeypatch):
    """The URL of a new bucket."""
    if request.param == "moto":
        endpoint = request.getfixturevalue("moto_endpoint")
    else:
        endpoint = helpers.needs(os.environ.get("SSLVNET_TEST_S3"), "$SSLVNET_TEST_S3")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    helpers.forget_s3_clients()
    name = f"b{uuid.uuid4().hex[:12]}"
    s3_client().create_bucket(Bucket=name)
    yield f"s3://{name}"
    helpers.forget_s3_clients()


@pytest.fixture
def postgres():
    """The URL of a new database."""
    server = helpers.needs(os.environ.get("SSLVNET_TEST_POSTGRES"), "$SSLVNET_TEST_POSTGRES")
    name, admin = (
        f"t{uuid.uuid4().hex}",
        sa.create_engine(parse_url(server), isolation_level="AUTOCOMMIT"),
    )
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield f"{server.rpartition('/')[0]}/{name}"
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    admin.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    """A --db value."""
    return request.getfixturevalue("postgres") if request.param == "postgres" else None


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """An untrained miniature bundle's folder."""
    from sslvnet.training.untrained import init_model

    return init_model("tiny", str(tmp_path_factory.mktemp("tiny"))).location


@pytest.fixture(scope="session")
def bundled():
    import sslvnet

    return sslvnet.load_model()


@pytest.fixture
def screen(monkeypatch, tiny):
    """Runs a night with the real stages in this process. `end_to_end/` runs them on Ray."""
    monkeypatch.setattr("sslvnet.cluster.pipeline.FEW_FILES", 10**9)

    def run(archive, out, **settings):
        job = ScreenJob(
            archive=storage.resolve(archive), out=str(out), **{"model": tiny} | settings
        )
        night = nightly.screen(job)
        counted = ("unchanged", "screened", "skipped", "failed", "deferred", "pending")
        assert night["listed"] == sum(night[name] for name in counted)
        return night

    return run


@pytest.fixture
def night(screen, monkeypatch):
    """As `screen`, for the files of `tests.nights`."""
    from tests.nights import stand_in

    monkeypatch.setattr("sslvnet.cluster.pipeline.screen_files", stand_in)
    return screen


@pytest.fixture(scope="session")
def real_models(tiny, tmp_path_factory):
    """Two bundles that count as trained."""
    bundle = replace(read_bundle(tiny), trained=True)
    points = (replace(bundle.operating_point, clear_below=limit) for limit in (0.1, 0.2))
    return [
        replace(bundle, operating_point=p).save(
            str(tmp_path_factory.mktemp("m")), bundle.read_weights()
        )
        for p in points
    ]
