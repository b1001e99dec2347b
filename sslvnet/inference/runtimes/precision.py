"""Choose the fastest arithmetic that both the processor and the bundle can hold."""

import os
from typing import Protocol

import numpy as np

from sslvnet.errors import UserError
from sslvnet.inference.answers import Answers
from sslvnet.model.bundle import Bundle
from sslvnet.system.hardware import native_precisions

REFERENCE = "reference"
"""Eager torch in fp32, which every other mode is measured against."""
GPU_MODE = "fp16"
CPU_MODES = ("bf16+int8", "bf16+bf16", "fp32+int8", "bf16+fp32", "fp32+bf16")
"""The CNN's precision, then the ViT's; fastest first."""
CPU_EXACT = "fp32+fp32"
COMPILE = "SSLVNET_COMPILE"
"""Set to 1 to pass the backbones through `torch.compile` in fp16."""


class Runtime(Protocol):
    """Any number of threads may call one at once."""

    batch_size: int
    device_name: str

    def __call__(self, pixels: np.ndarray) -> Answers: ...


def native_cpu_modes() -> list[str]:
    return [mode for mode in CPU_MODES if native_precisions().issuperset(mode.split("+"))]


def choose_mode(bundle: Bundle, device: str) -> str:
    holds = {mode: record["holds"] for mode, record in bundle.fidelity.items()}
    if device.startswith("cuda"):
        # fp16 is eight times finer than bf16, so it stands unless it was seen to fail.
        return GPU_MODE if holds.get(GPU_MODE, True) else REFERENCE
    return next((m for m in native_cpu_modes() if holds.get(m, not bundle.trained)), CPU_EXACT)


def make_runtime(
    bundle: Bundle, weights: bytes | memoryview, mode: str, device: str, threads: int
) -> Runtime:
    if mode in (REFERENCE, GPU_MODE):
        from sslvnet.inference.runtimes.torch_runtime import TorchRuntime

        half = mode == GPU_MODE
        compiled = half and os.environ.get(COMPILE) == "1"
        return TorchRuntime(bundle, bytes(weights), device, half=half, compiled=compiled)
    if mode not in (*CPU_MODES, CPU_EXACT):
        raise UserError(
            f"'{mode}' is not one of {', '.join((REFERENCE, GPU_MODE, *CPU_MODES, CPU_EXACT))}."
        )
    from sslvnet.inference.runtimes.openvino_runtime import OpenVinoRuntime

    return OpenVinoRuntime(bundle, weights, mode, threads)
