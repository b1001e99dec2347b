"""The whole network in torch: the GPU path, and the fp32 reference."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn

from sslvnet.inference.answers import Answers
from sslvnet.inference.runtimes.readout import Readout
from sslvnet.model.bundle import Bundle
from sslvnet.model.weights import build_network, section, unpack
from sslvnet.system.hardware import GPU_BATCH

_LANES = 2


class TorchRuntime:
    """A GPU has two lanes, each a thread with a stream. One copies while the other computes.

    A batch goes over as uint8, and all that is said about it comes back in one transfer.
    """

    def __init__(
        self, bundle: Bundle, weights: bytes, device: str, *, half: bool, compiled: bool = False
    ) -> None:
        # TF32 keeps 10 bits of an fp32 number's 23, and convolutions use it unless told not to.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        tensors, self.device = unpack(weights), torch.device(device)
        self.network = build_network(bundle, tensors)
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.readout = Readout(self.network, section(tensors, "novelty"))
        self.half, self.on_gpu = half, self.device.type == "cuda"
        if half:
            # Autocast would otherwise round these again for every batch.
            for layer in self.network.backbones.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d):
                    layer.half()
        if compiled:
            for branch in self.network.branches.values():
                branch.body.forward_features = torch.compile(branch.body.forward_features)
        self.device_name = torch.cuda.get_device_name(self.device) if self.on_gpu else "cpu"
        self.batch_size = (GPU_BATCH if half else GPU_BATCH // 4) if self.on_gpu else 4
        self._streams = torch.get_device_module(self.device)
        self._lanes, self._own = ThreadPoolExecutor(_LANES if self.on_gpu else 1), threading.local()
        if self.on_gpu:
            # The weights must have arrived, and kernels be chosen, before two lanes start.
            torch.cuda.synchronize(self.device)
            side = bundle.architecture.image_size
            self(np.zeros((1, side, side, 3), np.uint8))

    def __call__(self, pixels: np.ndarray) -> Answers:
        batches = (pixels[i : i + self.batch_size] for i in range(0, len(pixels), self.batch_size))
        return Answers.join(self._lanes.map(self._answer, batches))

    @torch.no_grad()
    def _answer(self, pixels: np.ndarray) -> Answers:
        lane, count = self._own, len(pixels)
        if not hasattr(lane, "stream"):
            lane.stream = self._streams.Stream(self.device)
            shape = (self.batch_size, *pixels.shape[1:])
            lane.staged = torch.zeros(shape, dtype=torch.uint8, pin_memory=self.on_gpu)
        lane.staged.numpy()[:count] = pixels
        # A GPU picks kernels by shape, so one batch size keeps a result free of its batch.
        staged = lane.staged if self.on_gpu else lane.staged[:count]
        with self._streams.stream(lane.stream):
            fields = self._forward(staged.to(self.device, non_blocking=True))
            # This waits for the lane's stream alone, after which `staged` may be filled again.
            packed = torch.cat([field[:count].flatten(1) for field in fields], dim=1).cpu().numpy()
        ends = np.cumsum([field.shape[1:].numel() for field in fields])
        parts = zip(np.split(packed, ends[:-1], axis=1), fields, strict=True)
        return Answers(*(part.reshape(count, *field.shape[1:]) for part, field in parts))

    def _forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(self.device.type, torch.float16, enabled=self.half):
            features = self.network.forward_features(pixels)
        return tuple(self.readout(*(m.float().permute(0, 2, 3, 1) for m in features.values())))
