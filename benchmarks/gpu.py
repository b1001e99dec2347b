"""Every figure that needs a GPU: scoring from pixels, the whole job, fp16's calls, and fine-tuning.

To rehearse it on a CPU, give `--device cpu --preset tiny --files 48`.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from benchmarks.harness import SSLVNET, distinct_archive, examples_of, run_command, seconds, show
from sslvnet.imaging.reading import read_retina
from sslvnet.inference import triage
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import COMPILE, GPU_MODE, REFERENCE
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.model.bundle import Bundle, read_bundle
from sslvnet.model.network import SSLVNet
from sslvnet.model.outputs import LABELS
from sslvnet.system.hardware import default_device, held_gpu
from sslvnet.system.threads import core_count, map_ahead
from sslvnet.training.classifier import Classifier
from sslvnet.training.recipe import RECIPES
from sslvnet.training.run_folder import RunFolder
from sslvnet.training.untrained import init_model

_IN_MEMORY = 4096


def pixels_of(paths: list[Path], bundle: Bundle) -> np.ndarray:
    size = bundle.architecture.image_size
    retinas = map_ahead(lambda path: read_retina(str(path), size), paths, core_count())
    return np.array([retina.pixels for retina in retinas])


def from_pixels(name: str, bundle: Bundle, pixels: np.ndarray, device: str) -> None:
    """From pixels in ordinary memory to every answer back in it, samples and maps included."""
    for compiled in ("0", "1") if device == "cuda" else ("0",):
        with patch.dict(os.environ, {COMPILE: compiled}):
            runtime = Predictor(bundle, device=device, mode=GPU_MODE).runtime
        runtime(pixels[: 4 * runtime.batch_size])
        rate = len(pixels) / seconds(lambda runtime=runtime: runtime(pixels))
        show(f"{name} from pixels", on=runtime.device_name, compiled=compiled, per_second=rate)


def same_calls(bundle: Bundle, pixels: np.ndarray, device: str) -> float:
    """The share of label calls that fp16 shares with the fp32 reference."""
    point, calls = bundle.operating_point, []
    for mode in (GPU_MODE, REFERENCE):
        logits = Predictor(bundle, device=device, mode=mode).runtime(pixels).logits
        calls.append(triage.label_calls(point.thresholds, triage.probabilities(point, logits)))
    return float(np.equal(*calls).mean())


def steady_rate(command: list[object], files: int, scratch: str) -> float:
    """The extra files of a long run over its extra time, so that start-up does not count."""
    walls = []
    for count in (2, files // 4, files):
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            run = run_command([str(part).format(files=count, out=out) for part in command], poll=60)
        assert run["screened"] == count, run
        walls.append(run["wall"])
    return (files - files // 4) / (walls[2] - walls[1])


class _PaperLoader(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path], size: int) -> None:
        self.paths = paths
        self.transform = v2.Compose(
            [v2.Resize((size, size)), v2.RandomHorizontalFlip(), v2.PILToTensor()]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB")).permute(1, 2, 0)


def plain_epoch(network: SSLVNet, paths: list[Path]) -> None:
    device, optimiser = default_device(), torch.optim.AdamW(network.parameters(), 1e-4)
    for pixels in torch.utils.data.DataLoader(
        _PaperLoader(paths, network.architecture.image_size), 16, True, num_workers=2
    ):
        with torch.autocast(device.type, torch.bfloat16):
            logits = network(pixels.to(device))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits, torch.zeros_like(logits)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()


def fine_tuning(bundle: Bundle, paths: list[Path], scratch: str) -> None:
    architecture = bundle.architecture
    examples = examples_of(paths, architecture.image_size, scratch)
    recipe = replace(RECIPES["paper"], epochs=1)
    ours = Classifier(SSLVNet(architecture, len(LABELS)), recipe, examples).trainer
    plain = SSLVNet(architecture, len(LABELS)).to(default_device())
    plain_epoch(plain, paths[:32])
    show(
        "fine-tuning",
        per_second=len(paths) / seconds(lambda: ours.fit(RunFolder(f"{scratch}/run"))),
        plain_amp_per_second=len(paths) / seconds(lambda: plain_epoch(plain, paths)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source", type=Path, help="Camera files to make the archive from.")
    parser.add_argument("--calls", type=Path, help="Many eyes' photographs. Default: the archive.")
    parser.add_argument("--device", default="gpu", choices=("gpu", "cpu"))
    parser.add_argument("--preset", default="paper", choices=ARCHITECTURES)
    parser.add_argument("--files", type=int, default=40_000)
    options = parser.parse_args()
    device = held_gpu() if options.device == "gpu" else "cpu"
    archive = options.work / "archive"
    paths = distinct_archive(archive, options.files, options.source)
    some = paths[: _IN_MEMORY if device == "cuda" else 8]
    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        bundles = {
            "bundled": read_bundle(),
            options.preset: init_model(options.preset, f"{scratch}/m"),
        }
        for name, bundle in bundles.items():
            from_pixels(name, bundle, pixels_of(some, bundle), device)

        eyes = sorted(options.calls.iterdir())[: len(some)] if options.calls else some
        share = same_calls(bundles["bundled"], pixels_of(eyes, bundles["bundled"]), device)
        show("fp16 against fp32", images=len(eyes), same_calls=share)

        recipe = [sys.executable, "-m", "benchmarks.recipes", "loader_fp16", archive, "{files}"]
        usual = steady_rate(recipe, len(paths) // 4, scratch)
        show(f"a DataLoader with {max(core_count() - 1, 1)} workers", per_second=usual)
        job = [*SSLVNET, "screen", archive, "--out", "{out}", "--limit", "{files}", "--json"]
        for name, bundle in bundles.items():
            flags = ["--device", options.device, "--model", bundle.location]
            rate = steady_rate([*job, *flags], len(paths), scratch)
            show(f"the whole job, {name}", per_second=rate, times_the_loader=rate / usual)

        fine_tuning(bundles[options.preset], some, scratch)


if __name__ == "__main__":
    main()
