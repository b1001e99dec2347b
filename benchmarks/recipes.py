"""What people write themselves: Pillow, both paper backbones, batches of 16, labels only.

`tuned` adds bf16, channels-last, torch.compile, and pytorch-grad-cam for one disease an image.
"""

import io
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image

from sslvnet.cluster.session import connected
from sslvnet.screening.pace import Pace
from sslvnet.system.hardware import default_device
from sslvnet.system.threads import core_count

BATCH = 16


class Usual(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cnn = timm.create_model("efficientnet_b4", num_classes=0)
        self.vit = timm.create_model("vit_base_patch16_224", num_classes=0)
        self.head = torch.nn.Linear(1792 + 768, 8)
        # Give the random CNN working statistics, so that its activations do not vanish.
        torch.optim.swa_utils.update_bn([torch.randn(2, 3, 224, 224)], self.cnn)
        self.eval()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(torch.cat([self.cnn(images), self.vit(images)], dim=1))

    @torch.inference_mode()
    def labels(self, pixels: Any) -> np.ndarray:
        return (self(_normalised(pixels).contiguous()) > 0).numpy()


def _normalised(pixels: Any) -> torch.Tensor:
    return (torch.from_numpy(np.array(pixels)).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225


def load(file: Any) -> np.ndarray:
    return np.array(Image.open(file).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))


class _Files(torch.utils.data.Dataset):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        return load(self.paths[index])


def _loader(paths: list[str]) -> torch.utils.data.DataLoader:
    # A deeper queue would decode much of a short run before the clock starts.
    return torch.utils.data.DataLoader(_Files(paths), BATCH, num_workers=1, prefetch_factor=1)


def dataloader(paths: list[str]) -> Iterator[int]:
    model = Usual()
    return (len(model.labels(batch.numpy())) for batch in _loader(paths))


@torch.inference_mode()
def loader_fp16(paths: list[str]) -> Iterator[int]:
    """For a GPU: every other core decodes. On a CPU it stays in fp32."""
    device, workers = default_device(), max(core_count() - 1, 1)
    on_gpu, model = device.type == "cuda", Usual().to(device, memory_format=torch.channels_last)
    for batch in torch.utils.data.DataLoader(
        _Files(paths), 64, num_workers=workers, pin_memory=on_gpu
    ):
        images = (batch.to(device, non_blocking=True).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
        with torch.autocast(device.type, torch.float16, enabled=on_gpu):
            labels = (model(images) > 0).cpu()
        yield len(labels)


def ray_data(paths: list[str]) -> Iterator[int]:
    class Classify:
        def __init__(self) -> None:
            torch.set_num_threads(core_count())
            self.model = Usual()

        def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {"labels": self.model.labels(batch["image"])}

    with connected(None):
        import ray.data

        images = ray.data.read_images(
            paths, size=(224, 224), mode="RGB", override_num_blocks=len(paths) // BATCH
        )
        pool = ray.data.ActorPoolStrategy(size=1)
        for batch in images.map_batches(
            Classify, batch_size=BATCH, compute=pool, num_cpus=1
        ).iter_batches(batch_size=None, prefetch_batches=0):
            yield len(batch["labels"])


def daft(paths: list[str]) -> Iterator[int]:
    os.environ |= {"DO_NOT_TRACK": "true", "DAFT_ANALYTICS_ENABLED": "0", "DAFT_PROGRESS_BAR": "0"}
    import daft

    @daft.func(return_dtype=daft.DataType.tensor(daft.DataType.uint8(), (224, 224, 3)))
    def decode(data: bytes) -> np.ndarray:
        return load(io.BytesIO(data))

    @daft.cls(max_concurrency=1, use_process=False)
    class Classify:
        def __init__(self) -> None:
            self.model = Usual()

        @daft.method.batch(return_dtype=daft.DataType.int64(), batch_size=BATCH)
        def labels(self, images: daft.Series) -> np.ndarray:
            return self.model.labels(images.to_pylist()).sum(axis=1)

    files = daft.from_pydict({"path": paths}).into_batches(BATCH)
    for part in files.select(
        Classify().labels(decode(daft.col("path").download()))
    ).to_arrow_iter():
        yield len(part)


def tuned(paths: list[str]) -> Iterator[int]:
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    model = Usual().to(memory_format=torch.channels_last).requires_grad_(False)
    cnn, vit = torch.compile(model.cnn.forward_features), torch.compile(model.vit)

    class Top(torch.nn.Module):
        """Only what follows the CNN's last map, so that Grad-CAM reruns no backbone."""

        def __init__(self) -> None:
            super().__init__()
            self.last_map, self.head = torch.nn.Identity(), model.head

        def forward(self, maps: torch.Tensor) -> torch.Tensor:
            return self.head(
                torch.cat([self.last_map(maps * 1).mean((2, 3)), self.vit_features], dim=1)
            )

    top = Top()
    cam = GradCAM(top, [top.last_map])
    for batch in _loader(paths):
        with torch.no_grad(), torch.autocast("cpu"):
            images = _normalised(batch.numpy())
            maps, top.vit_features = cnn(images).float(), vit(images).float()
        yield len(cam(maps.requires_grad_(), [ClassifierOutputTarget(1)] * len(maps)))


RECIPES = {recipe.__name__: recipe for recipe in (dataloader, loader_fp16, ray_data, daft, tuned)}

if __name__ == "__main__":
    pace = Pace()
    for count in RECIPES[sys.argv[1]](
        sorted(map(str, Path(sys.argv[2]).iterdir()))[: int(sys.argv[3])]
    ):
        pace.add(count)
    print(json.dumps({"screened": pace.done, "images_per_second": pace.rate()}))
