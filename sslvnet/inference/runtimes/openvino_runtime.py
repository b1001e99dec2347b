"""The backbones in OpenVINO, on a CPU. Each image is one request, so batches cannot matter."""

import hashlib
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from sslvnet.inference.runtimes.int8 import quantised
from sslvnet.io import storage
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
    Path(__file__).parents[2] / "model/backbones.py",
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
        core, size = ov.Core(), network.architecture.image_size
        # Pinned, every actor would take the first core.
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        self.models = {}
        for name, branch in network.branches.items():
            folder = _converted(
                branch, size, ranges if precisions[name] == "int8" else None, key + name
            )
            hints = {
                "normalise": "f32",
                "encode": "bf16" if has_bf16 and precisions[name] != "fp32" else "f32",
            }
            self.models[name] = [
                core.compile_model(
                    folder / f"{step}.xml", "CPU", settings | {"INFERENCE_PRECISION_HINT": hint}
                )
                for step, hint in hints.items()
            ]
        self._pool, self._own = ThreadPoolExecutor(threads), threading.local()
        # OpenVINO's binding sets itself up on first use, and deadlocks if two threads get there at once.
        self(np.zeros((1, size, size, 3), np.uint8))

    def __call__(self, pixels: np.ndarray) -> Features:
        features = {}
        for name, models in self.models.items():
            maps = np.empty((len(pixels), *tuple(models[-1].output().shape)[1:]), np.float32)
            list(self._pool.map(self._infer, [name] * len(pixels), pixels, maps))
            features[name] = torch.from_numpy(maps).permute(0, 3, 1, 2)
        return features

    def _infer(self, name: str, image: np.ndarray, destination: np.ndarray) -> None:
        requests = vars(self._own)
        if name not in requests:
            requests[name] = [model.create_infer_request() for model in self.models[name]]
        values = image[None]
        for request in requests[name]:
            values = request.infer(values, share_inputs=True, share_outputs=True)[0]
        destination[:] = values[0]


class _Step(nn.Module):
    def __init__(self, branch: Branch, step: str) -> None:
        super().__init__()
        self.branch, self.step = branch, step

    def forward(self, inputs: Tensor) -> Tensor:
        if self.step == "normalise":
            return self.branch.normalise(inputs)
        return self.branch.encode(inputs).permute(0, 2, 3, 1)


def _converted(branch: Branch, size: int, ranges: Tensors | None, key: str) -> Path:
    """The cache folder of the branch's two OpenVINO models, converted by the first process to ask."""
    sources = [source.read_bytes() for source in _TRACED_SOURCES]
    name = hashlib.sha256(repr((key, ranges is None, ov.get_version(), sources)).encode())
    folder = storage.cache_folder("openvino", name.hexdigest()[:24])
    with FileLock(folder / "lock"), warnings.catch_warnings(action="ignore"), torch.no_grad():
        if not (folder / "done").exists():
            branch = branch if ranges is None else quantised(branch, ranges)
            pixels = torch.zeros((1, size, size, 3), dtype=torch.uint8)
            for step, example in (("normalise", pixels), ("encode", branch.normalise(pixels))):
                traced = torch.jit.trace(_Step(branch, step).eval(), example, check_trace=False)
                model = ov.convert_model(traced, example_input=example, input=[example.shape])
                ov.save_model(model, folder / f"{step}.xml", compress_to_fp16=False)
            (folder / "done").touch()
    return folder
