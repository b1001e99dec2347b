"""Sample archives, and the time and memory of a whole command."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import pyarrow as pa
import skimage.data

from sslvnet.io.columns import to_table
from sslvnet.screening.order import Work
from sslvnet.system.threads import core_count

SSLVNET = [sys.executable, "-m", "sslvnet"]


def photographs(source: Path | None) -> list[np.ndarray]:
    """BGR camera files from `source`, or else the CC0 retina in a 4.5-megapixel frame."""
    if source:
        return [cv2.imread(str(path)) for path in sorted(source.iterdir())]
    retina = cv2.resize(
        skimage.data.retina()[..., ::-1], (1728, 1728), interpolation=cv2.INTER_CUBIC
    )
    return [cv2.copyMakeBorder(retina, 0, 0, 432, 432, cv2.BORDER_CONSTANT)]


def distinct_archive(folder: Path, count: int, source: Path | None) -> list[Path]:
    """Camera-size JPEGs, no two with the same pixels. An earlier call's files are reused."""
    paths = [folder / f"{n // 2}_{('left', 'right')[n % 2]}.jpg" for n in range(count)]
    if not paths[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        originals = photographs(source)
        for number, path in enumerate(paths):
            step, which = divmod(number, len(originals))
            moved = np.roll(originals[which], (step % 5, step // 5 % 200), axis=(0, 1))
            cv2.imwrite(str(path), moved, (cv2.IMWRITE_JPEG_QUALITY, 90))
    return paths


def as_work(paths: Sequence[Path]) -> pa.Table:
    return to_table(Work, [Work(str(path), "", path.stat().st_size, 0) for path in paths])


def examples_of(paths: Sequence[Path], size: int, scratch: str) -> Any:
    """Training examples, with made-up labels."""
    from sslvnet.datasets.cache import PixelCache
    from sslvnet.training.examples import Examples

    pixels = PixelCache(f"{scratch}/pixels", len(paths))
    pixels.decode(list(map(str, paths)), size, 0, 1, core_count())
    targets = np.eye(8, dtype=np.float32)[np.arange(len(paths)) % 3]
    return Examples(pixels, targets, np.full(len(paths), "train"))


def run_command(command: Sequence[Any], poll: float = 1.0, **options: Any) -> dict[str, Any]:
    """The JSON that the command prints, its wall time, and its processes' peak memory (PSS)."""
    began, memory = time.perf_counter(), [0]
    process = psutil.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )

    def watch() -> None:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory.append(
                    sum(p.memory_full_info().pss for p in (process, *process.children(True)))
                )
            time.sleep(poll)

    threading.Thread(target=watch, daemon=True).start()
    printed, log = process.communicate()
    if process.returncode not in (0, 3):
        raise RuntimeError(log[-3000:])
    measured = {"wall": time.perf_counter() - began, "peak_mb": max(memory) / 2**20}
    return json.loads(printed.splitlines()[-1]) | measured


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    result = work()
    if isinstance(result, Iterator):
        list(result)
    return time.perf_counter() - began


def show(name: str, **figures: Any) -> None:
    cells = (
        f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in figures.items()
    )
    print(f"{name}: {', '.join(cells)}", flush=True)
