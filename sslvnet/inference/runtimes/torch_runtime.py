"""The backbones in torch: the GPU path, and the fp32 reference on a CPU."""

import numpy as np
import torch

from sslvnet.model.head import Features
from sslvnet.model.network import SSLVNet

_GPU_BATCH = 64


class TorchRuntime:
    def __init__(self, network: SSLVNet, device: torch.device, half: torch.dtype | None) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device, self.half = device, half
        self.on_gpu = device.type == "cuda"
        self.batch_size = _GPU_BATCH if self.on_gpu else 4

    def __call__(self, pixels: np.ndarray) -> Features:
        # A GPU picks kernels by shape, so one batch size keeps a result free of its batch.
        rows = self.batch_size if self.on_gpu else len(pixels)
        staged = torch.empty((rows, *pixels.shape[1:]), dtype=torch.uint8, pin_memory=self.on_gpu)
        staged.numpy()[: len(pixels)] = pixels
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            features = self.network.forward_features(staged.to(self.device, non_blocking=True))
        return {name: maps[: len(pixels)].float() for name, maps in features.items()}
