import numpy as np
import pytest
import torch

from sslvnet.datasets.cache import Shards
from sslvnet.io import storage
from sslvnet.training.steps import Steps


def numbered(folder, count=300):
    shards = Shards(str(folder), count)
    shards.fill(lambda _, rows: np.array([np.full((5, 4, 3), n, np.int16) for n in rows]), 0, 1)
    return shards


class Reader:
    def __init__(self, shards):
        self.shards = shards

    def __call__(self, row, epoch, rng):
        return {"pixels": self.shards[row], "chance": np.array(rng.random())}


@pytest.mark.parametrize("bucket", ["moto"], indirect=True)
def test_a_worker_fetches_only_its_own_images(bucket, monkeypatch):
    shards, fetched = numbered(f"{bucket}/cache"), []
    assert (shards[299] == 299).all() and len(shards.whole()) == 300
    files = storage.filesystem(bucket)
    read = files.cat_file
    monkeypatch.setattr(
        files, "cat_file", lambda *a, **k: fetched.append(read(*a, **k)) or fetched[-1]
    )
    steps = Steps(Reader(shards), np.arange(270, 286), np.ones(16), 8, 0, 1, 4)
    mine = torch.cat([batch["pixels"] for batch in steps.load(range(2), torch.device("cpu"), 0)])
    assert len(mine) == 4 and sum(map(len, fetched)) == mine.numpy().nbytes


def test_loader_processes_make_the_same_batches(tmp_path):
    steps = Steps(Reader(numbered(tmp_path)), np.arange(300), np.ones(300), 100, 0, 0, 1)
    here, there = (list(steps.load(range(2, 5), torch.device("cpu"), n)) for n in (0, 1))
    torch.testing.assert_close(here, there)
