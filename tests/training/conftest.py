import pytest

from sslvnet.training.finetune import finetune, plan_finetuning
from sslvnet.training.jobs import FinetuneJob
from tests.helpers import write_dataset


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"), 24)


@pytest.fixture(scope="session")
def trained(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    finetune(plan_finetuning(FinetuneJob(dataset=dataset, out=str(out), preset="tiny", epochs=8)))
    return out
