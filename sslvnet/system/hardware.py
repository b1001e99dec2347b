"""What this machine is good at. torch is imported only to ask about a GPU."""

import ctypes
import os
import socket
import warnings
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from sslvnet.errors import Outage

if TYPE_CHECKING:
    import torch

GPU_BATCH = 128
TEST_DEVICE = "SSLVNET_TEST_DEVICE"
"""Set to `cpu` on a cluster whose GPUs are only declared, to run the GPU dataflow without one."""


def default_device() -> "torch.device":
    import torch

    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def has_gpu() -> bool:
    if _driver_cuda() is None:
        return False
    import torch

    return torch.cuda.is_available()


def held_gpu() -> str:
    """The torch device of a worker that was given a GPU. Raises if it cannot compute on it."""
    if stand_in := os.environ.get(TEST_DEVICE):
        return stand_in
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add(1).item()
    # A build without CUDA raises AssertionError.
    except (AssertionError, RuntimeError) as error:
        said = str(error).strip().partition("\n")[0]
        cause = gpu_fault(torch.version.cuda, _driver_cuda(), said)
        raise Outage(
            f"The worker on {socket.gethostname()} holds a GPU that torch cannot use. {cause} "
            f"Or choose --device cpu. torch said: {said}"
        ) from None
    return "cuda"


def gpu_fault(torch_cuda: str | None, driver_cuda: int | None, message: str) -> str:
    """The likely cause, from the CUDA that torch was built for and the newest that the driver runs."""
    if torch_cuda is None:
        return "Its image has a torch without CUDA: use the CUDA image."
    if driver_cuda is None:
        return (
            "It has no NVIDIA driver: install one on the host, and start containers with the "
            "NVIDIA container runtime and NVIDIA_VISIBLE_DEVICES set."
        )
    if driver_cuda < int(torch_cuda.partition(".")[0]):
        return (
            f"Its driver runs CUDA {driver_cuda} and torch needs {torch_cuda}: upgrade the driver."
        )
    if "no kernel image" in message:
        return "Its image has a torch that was not built for this GPU: use another build."
    if "out of memory" in message or "busy" in message:
        return "Another process has taken the GPU: see nvidia-smi."
    return (
        "The driver shows it no working GPU: check nvidia-smi, the container runtime, "
        "NVIDIA_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES."
    )


def _driver_cuda() -> int | None:
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000


@cache
def native_precisions() -> frozenset[str]:
    """What this processor computes natively and without saturation."""
    flags = set()
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        flags = set(next((line for line in lines if line.startswith("flags")), "").split())
    needs = {"bf16": "avx512_bf16", "int8": "avx512_vnni"}
    return frozenset(["fp32", *(name for name, flag in needs.items() if flag in flags)])


def half_precision(device: "torch.device") -> "torch.dtype | None":
    """The 16-bit type that the device computes natively, if any."""
    import torch

    if device.type == "cuda":
        native_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
        return torch.bfloat16 if native_bf16 else torch.float16
    return torch.bfloat16 if "bf16" in native_precisions() else None
