import torch
from torch import nn

from sslvnet.inference.runtimes.int8 import _Int8Linear


@torch.no_grad()
def test_large_channels_and_tokens_do_not_round_the_rest_away():
    torch.manual_seed(0)
    layer, tokens = nn.Linear(192, 64), torch.randn(50, 192)
    tokens[:, 5] += 300
    tokens[0] *= 40
    tokens[range(1, 50), range(11, 60)] = 25
    bounds = torch.stack([tokens[1:].mean(0), tokens[1:].amin(0), tokens[1:].amax(0)])
    exact = layer(tokens)[1:]
    error = _Int8Linear(layer, bounds)(tokens)[1:] - exact
    assert 0 < error.norm() < 0.015 * (exact - exact.mean(0)).norm()
