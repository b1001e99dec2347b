"""A bundle of random weights that does a trained one's work, for timing and tests."""

import hashlib

import torch

from sslvnet.inference.runtimes.int8 import int8_ranges
from sslvnet.model.architecture import ARCHITECTURES, Preset
from sslvnet.model.bundle import Bundle, refuse_overwrite
from sslvnet.model.network import SSLVNet
from sslvnet.model.outputs import LABELS, OperatingPoint, Output
from sslvnet.model.weights import pack


def init_model(preset: Preset, out: str, seed: int = 0) -> Bundle:
    refuse_overwrite(out)
    torch.manual_seed(seed)
    architecture = ARCHITECTURES[preset]
    network = SSLVNet(architecture)
    size = architecture.image_size
    noise = torch.randint(0, 256, (4, size, size, 3), dtype=torch.uint8)
    # Without batch statistics, the activations of a deep random CNN die away.
    torch.optim.swa_utils.update_bn([noise], network.backbones["cnn"])
    weights = pack(network.state_dict() | int8_ranges(network, [noise]))
    outputs = tuple(
        Output(name=label, kind="label", scale=0.25, shift=2.0 if label == "other" else -2.0)
        for label in LABELS
    )
    return Bundle(
        architecture=architecture,
        operating_point=OperatingPoint(outputs=outputs),
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        trained=False,
    ).save(out, weights)
