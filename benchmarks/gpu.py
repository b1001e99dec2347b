"""The `paper` preset on a GPU, without Ray: scoring, scoring from JPEGs, and fine-tuning.

Without a GPU it runs the same code on the CPU; use `--preset tiny` for that.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from benchmarks.harness import distinct_archive, seconds, show
from sslvnet import load_model
from sslvnet.imaging.quality import measure
from sslvnet.imaging.retina import load_retina
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.model.network import SSLVNet
from sslvnet.system.hardware import default_device
from sslvnet.system.threads import core_count, map_ahead
from sslvnet.training.classifier import Classifier, Examples
from sslvnet.training.recipe import RECIPES
from sslvnet.training.run_folder import RunFolder
from sslvnet.training.untrained import init_model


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source", type=Path)
    parser.add_argument("--preset", default="paper", choices=ARCHITECTURES)
    parser.add_argument("--files", type=int, default=4096)
    options = parser.parse_args()
    paths, architecture = (
        distinct_archive(options.work / "archive", options.files, options.source),
        ARCHITECTURES[options.preset],
    )
    retinas = list(
        map_ahead(
            lambda p: load_retina(p.read_bytes(), "", architecture.image_size), paths, core_count()
        )
    )
    pixels, measures, count = (
        np.array([r.pixels for r in retinas]),
        list(map(measure, retinas)),
        len(paths),
    )
    with tempfile.TemporaryDirectory() as scratch:
        predictor = load_model(init_model(options.preset, f"{scratch}/model").location)
        predictor.score(pixels[:128], measures[:128])
        show(
            "from pixels",
            mode=predictor.mode,
            per_second=count / seconds(lambda: predictor.score(pixels, measures)),
        )
        show(
            "from JPEGs",
            cores=core_count(),
            per_second=count / seconds(lambda: predictor.predict(paths)),
        )

        examples = Examples(pixels, np.zeros((count, 8), np.float32), np.full(count, "train"))
        ours = Classifier(
            SSLVNet(architecture), replace(RECIPES["paper"], epochs=1), examples
        ).trainer
        plain = SSLVNet(architecture).to(default_device())
        plain_epoch(plain, paths[:32])
        show(
            "fine-tuning",
            per_second=count / seconds(lambda: ours.fit(RunFolder(f"{scratch}/run"))),
            plain_amp_per_second=count / seconds(lambda: plain_epoch(plain, paths)),
        )


if __name__ == "__main__":
    main()
