"""What this machine is good at."""

import platform

import torch


def default_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def native_precisions() -> set[str]:
    """What this processor computes natively and without saturation."""
    native = {"fp32"}
    if platform.machine().lower() in ("x86_64", "amd64"):
        if torch.cpu._is_avx512_bf16_supported():
            native.add("bf16")
        if torch.cpu._is_vnni_supported():
            native.add("int8")
    return native


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device computes natively, if any."""
    if device.type == "cuda":
        native_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
        return torch.bfloat16 if native_bf16 else torch.float16
    return torch.bfloat16 if "bf16" in native_precisions() else None
