"""Each stage's cost on one core, beside the bare library call that bounds it."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.harness import distinct_archive, seconds, show
from sslvnet.imaging.decode import decode
from sslvnet.imaging.overlay import to_jpeg
from sslvnet.inference.predictor import Predictor
from sslvnet.model.bundle import read_bundle
from sslvnet.screening import stages
from sslvnet.screening.decoder import Decoder
from sslvnet.screening.plan import Work
from sslvnet.system.allocator import keep_freed_memory
from sslvnet.system.threads import core_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--mode")
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    keep_freed_memory()
    paths = distinct_archive(options.work / "archive", 56, options.source)
    predictor = Predictor(read_bundle(options.model), device="cpu", mode=options.mode)
    size = predictor.bundle.architecture.image_size
    decoder, chunk = (
        Decoder(size, 60),
        [Work(str(path), "", path.stat().st_size, 0, "") for path in paths],
    )
    items = stages.prepare(chunk, decoder)
    stages.score(items[:8], predictor)
    pixels = np.array([item.retina.pixels for item in items])

    with tempfile.TemporaryDirectory() as out:
        steps = {
            "prepare": (
                lambda: stages.prepare(chunk, decoder),
                lambda: (decode(p.read_bytes(), "", size).reduced for p in paths),
            ),
            "score": (
                lambda: stages.score(items, predictor),
                lambda: (len(predictor.runtime(b)) for b in np.split(pixels, 7)),
            ),
            "explain": (
                lambda: stages.explain(items, out, "model"),
                lambda: (
                    to_jpeg(i.retina.pixels)
                    for i in items
                    for name in i.row
                    if name.startswith(("gradcam", "retina"))
                ),
            ),
        }
        total = 0.0
        for name, calls in steps.items():
            ours, bare = (1000 * seconds(call) / len(paths) for call in calls)
            show(name, ms_an_image=ours, bare_library_ms=bare)
            total += ours
    show(
        "ceiling",
        mode=predictor.mode,
        cores=core_count(),
        images_per_second=1000 * core_count() / total,
    )


if __name__ == "__main__":
    main()
