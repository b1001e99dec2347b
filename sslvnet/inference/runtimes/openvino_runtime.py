"""The whole network in OpenVINO, on a CPU. Each image is one request, so batches cannot matter."""

import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from sslvnet.inference.answers import Answers
from sslvnet.inference.runtimes.quiet_openvino import ov
from sslvnet.io import storage
from sslvnet.model.bundle import Bundle
from sslvnet.system.hardware import native_precisions

_PACKAGE = Path(__file__).parents[2]
_TRACED_SOURCES = ("model/*.py", "inference/*.py", "inference/runtimes/*.py")


class OpenVinoRuntime:
    batch_size = 8
    device_name = "cpu"

    def __init__(
        self, bundle: Bundle, weights: bytes | memoryview, mode: str, threads: int
    ) -> None:
        hints, self.branches = {"readout": "f32"}, []
        for name, precision in zip(("cnn", "vit"), mode.split("+"), strict=True):
            if getattr(bundle.architecture, name):
                steps = [f"{name}-normalise", f"{name}-encode" + "-int8" * (precision == "int8")]
                in_bf16 = precision != "fp32" and "bf16" in native_precisions()
                hints |= {steps[0]: "f32", steps[1]: "bf16" if in_bf16 else "f32"}
                self.branches.append(steps)
        folder, core = _converted(bundle, weights, list(hints)), ov.Core()
        # Pinned, every actor would take the first core.
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        self.models = {
            part: core.compile_model(
                folder / f"{part}.xml", "CPU", settings | {"INFERENCE_PRECISION_HINT": hint}
            )
            for part, hint in hints.items()
        }
        self._pool, self._own = ThreadPoolExecutor(threads), threading.local()
        # OpenVINO's binding sets itself up on first use, and deadlocks if two threads get there at once.
        side = bundle.architecture.image_size
        self(np.zeros((1, side, side, 3), np.uint8))

    def __call__(self, pixels: np.ndarray) -> Answers:
        return Answers.join(self._pool.map(self._answer, pixels))

    def _answer(self, image: np.ndarray) -> Answers:
        maps = [
            self._infer(encode, self._infer(normalise, [image[None]]))[0]
            for normalise, encode in self.branches
        ]
        return Answers(*map(np.array, self._infer("readout", maps)))

    def _infer(self, part: str, inputs: list[np.ndarray]) -> list[np.ndarray]:
        """The results lie in the request's own memory, until this thread runs the part again."""
        requests: dict[str, Any] = vars(self._own)
        if part not in requests:
            requests[part] = self.models[part].create_infer_request()
        return list(requests[part].infer(inputs, share_inputs=True, share_outputs=True).values())


def _converted(bundle: Bundle, weights: bytes | memoryview, parts: list[str]) -> Path:
    """The cache folder that holds these parts, converted by the first process to ask."""
    sources = [
        path.read_bytes() for glob in _TRACED_SOURCES for path in sorted(_PACKAGE.glob(glob))
    ]
    key = (bundle.weights_sha256, bundle.architecture, bundle.operating_point.names)
    name = hashlib.sha256(repr((key, ov.get_version(), sources)).encode()).hexdigest()[:24]
    folder = storage.cache_folder("openvino", name)
    with FileLock(folder / "lock"):
        if missing := [part for part in parts if not (folder / f"{part}.done").exists()]:
            from sslvnet.inference.runtimes.conversion import Converter

            converter = Converter(bundle, bytes(weights))
            for part in missing:
                converter.save(part, folder / f"{part}.xml")
                # A power cut must not leave the mark without the model.
                for suffix in ("xml", "bin"):
                    with open(folder / f"{part}.{suffix}") as file:
                        os.fsync(file)
                (folder / f"{part}.done").touch()
    return folder
