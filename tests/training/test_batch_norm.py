import copy

import timm
import torch

from sslvnet.training.batch_norm import synchronise


def test_on_one_worker_it_is_torchs_batch_normalisation(monkeypatch):
    monkeypatch.setattr("torch.distributed.all_reduce", lambda total: None)
    torch.manual_seed(0)
    ours, images = timm.create_model("test_efficientnet", num_classes=5), torch.randn(6, 3, 64, 64)
    exact = copy.deepcopy(ours).double()
    synchronise(ours)
    ours(images).square().sum().backward()
    exact(images.double()).square().sum().backward()
    found, wanted = (torch.cat([p.grad.flatten() for p in n.parameters()]) for n in (ours, exact))
    assert (found - wanted).norm() < 1e-4 * wanted.norm()
    torch.testing.assert_close(ours.state_dict(), exact.float().state_dict())
