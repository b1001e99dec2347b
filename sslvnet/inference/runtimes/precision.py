"""Choose the fastest arithmetic that both the processor and the bundle can hold."""

from typing import Protocol

import numpy as np
import torch

from sslvnet.errors import UserError
from sslvnet.inference.runtimes.torch_runtime import TorchRuntime
from sslvnet.model.bundle import Bundle
from sslvnet.model.head import Features
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import Tensors
from sslvnet.system.hardware import native_precisions

REFERENCE = "reference"
"""Eager torch in fp32, which every other mode is measured against."""
GPU_MODE = "fp16"
CPU_MODES = ("bf16+int8", "bf16+bf16", "fp32+int8", "bf16+fp32", "fp32+bf16")
"""The CNN's precision, then the ViT's; fastest first."""
CPU_EXACT = "fp32+fp32"


class Runtime(Protocol):
    batch_size: int
    device: torch.device

    def __call__(self, pixels: np.ndarray) -> Features: ...


def native_cpu_modes() -> list[str]:
    return [mode for mode in CPU_MODES if native_precisions().issuperset(mode.split("+"))]


def choose_mode(bundle: Bundle, device: torch.device) -> str:
    holds = {mode: record["holds"] for mode, record in bundle.fidelity.items()}
    if device.type == "cuda":
        # fp16 is eight times finer than bf16, so it stands unless it was seen to fail.
        return GPU_MODE if holds.get(GPU_MODE, True) else REFERENCE
    return next((m for m in native_cpu_modes() if holds.get(m, not bundle.trained)), CPU_EXACT)


def make_runtime(
    network: SSLVNet, mode: str, ranges: Tensors, key: str, device: torch.device, threads: int
) -> Runtime:
    if mode in (REFERENCE, GPU_MODE):
        return TorchRuntime(network, device, torch.float16 if mode == GPU_MODE else None)
    if mode not in (*CPU_MODES, CPU_EXACT):
        raise UserError(
            f"'{mode}' is not one of {', '.join((REFERENCE, GPU_MODE, *CPU_MODES, CPU_EXACT))}."
        )
    from sslvnet.inference.runtimes.openvino_runtime import OpenVinoRuntime

    precisions = dict(zip(("cnn", "vit"), mode.split("+"), strict=True))
    return OpenVinoRuntime(network, precisions, "bf16" in native_precisions(), ranges, key, threads)
