import pytest
import torch

from sslvnet.errors import Outage
from sslvnet.system import hardware


@pytest.mark.parametrize(
    ("torch_cuda", "driver_cuda", "message", "cause"),
    [
        (None, 13, "Torch not compiled with CUDA enabled", "use the CUDA image"),
        ("13.0", None, "Found no NVIDIA driver", "NVIDIA container runtime"),
        ("13.0", 12, "The NVIDIA driver on your system is too old", "upgrade the driver"),
        ("13.0", 13, "CUDA error: no kernel image is available", "not built for this GPU"),
        ("13.0", 13, "CUDA error: out of memory", "Another process"),
        ("12.8", 13, "No CUDA GPUs are available", "NVIDIA_VISIBLE_DEVICES"),
    ],
)
def test_an_unusable_gpu_is_an_outage_that_names_the_likely_cause(
    monkeypatch, torch_cuda, driver_cuda, message, cause
):
    def refuse(*_, **__):
        raise RuntimeError(f"{message}\nand more advice")

    monkeypatch.setattr(torch, "ones", refuse)
    monkeypatch.setattr(torch.version, "cuda", torch_cuda)
    monkeypatch.setattr(hardware, "_driver_cuda", lambda: driver_cuda)
    with pytest.raises(Outage, match=f"{cause}.*{message}$"):
        hardware.held_gpu()


def test_the_processors_precisions_are_those_that_torch_finds():
    found = torch.cpu._is_avx512_bf16_supported(), torch.cpu._is_vnni_supported()
    assert tuple(name in hardware.native_precisions() for name in ("bf16", "int8")) == found
