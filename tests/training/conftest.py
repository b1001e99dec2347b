from dataclasses import replace

import pytest

from sslvnet.training.finetune import finetune, plan_finetuning
from sslvnet.training.jobs import FinetuneJob
from sslvnet.training.recipe import RECIPES
from tests.helpers import write_dataset

# So few validation images would pick an early epoch by chance.
TRAINED = {"epochs": 8, "recipe": replace(RECIPES["tiny"], monitor="last")}


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"), 24)


@pytest.fixture(scope="session")
def trained(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    job = FinetuneJob(dataset=dataset, out=str(out), preset="tiny", **TRAINED)
    finetune(plan_finetuning(job))
    return out
