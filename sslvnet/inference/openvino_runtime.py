"""The backbones in OpenVINO, on a CPU. Each image is one request, so batches cannot matter."""

import hashlib
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from sslvnet import storage
from sslvnet.inference.int8 import quantised
from sslvnet.model.backbones import Branch
from sslvnet.model.head import Features
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import Tensors

# OpenVINO reports its import to an outside address unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

_TRACED_SOURCES = (
    Path(__file__),
    Path(__file__).with_name("int8.py"),
    Path(__file__).parents[1] / "model/backbones.py",
)


class OpenVinoRuntime:
    batch_size = 8
    device = torch.device("cpu")

    def __init__(
        self,
        network: SSLVNet,
        precisions: dict[str, str],
        has_bf16: bool,
        ranges: Tensors,
        key: str,
        threads: int,
    ) -> None:
        """`key` names the weights in the cache. `ranges` holds the inputs' bounds, for int8."""
        core = ov.Core()
        self.queues, self.shapes = {}, {}
        for name, branch in network.branches.items():
            int8 = precisions[name] == "int8"
            path = _converted(
                branch, network.architecture.image_size, ranges if int8 else None, key + name
            )
            half = precisions[name] != "fp32" and has_bf16
            settings = {
                "INFERENCE_PRECISION_HINT": "bf16" if half else "f32",
                "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
                "NUM_STREAMS": threads,
                "INFERENCE_NUM_THREADS": threads,
                # Every actor would pin itself to the first core.
                "ENABLE_CPU_PINNING": False,
            }
            compiled = core.compile_model(path, "CPU", settings)
            self.shapes[name] = tuple(compiled.output().shape)[1:]
            self.queues[name] = ov.AsyncInferQueue(compiled, threads)
            self.queues[name].set_callback(
                lambda request, to: np.copyto(to, request.get_output_tensor().data[0])
            )

    def __call__(self, pixels: np.ndarray) -> Features:
        features = {}
        for name, queue in self.queues.items():
            maps = np.empty((len(pixels), *self.shapes[name]), np.float32)
            for image, destination in zip(pixels, maps, strict=True):
                queue.start_async(image[None], destination)
            queue.wait_all()
            features[name] = torch.from_numpy(maps).permute(0, 3, 1, 2)
        return features


class _ChannelsLast(nn.Module):
    def __init__(self, branch: Branch) -> None:
        super().__init__()
        self.branch = branch

    def forward(self, pixels: Tensor) -> Tensor:
        return self.branch(pixels).permute(0, 2, 3, 1)


def _converted(branch: Branch, size: int, ranges: Tensors | None, key: str) -> Path:
    """The branch as an OpenVINO model in the cache, converted by the first process to ask."""
    sources = [source.read_bytes() for source in _TRACED_SOURCES]
    name = hashlib.sha256(repr((key, ranges is None, ov.get_version(), sources)).encode())
    folder = storage.cache_folder("openvino", name.hexdigest()[:24])
    with FileLock(folder / "lock"):
        if not (folder / "done").exists():
            module = _ChannelsLast(branch if ranges is None else quantised(branch, ranges)).eval()
            example = torch.zeros((1, size, size, 3), dtype=torch.uint8)
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                traced = torch.jit.trace(module, example, check_trace=False)
                model = ov.convert_model(traced, example_input=example, input=[example.shape])
            ov.save_model(model, folder / "model.xml", compress_to_fp16=False)
            (folder / "done").touch()
    return folder / "model.xml"
