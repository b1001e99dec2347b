"""Each stage's cost on one core, beside the bare library call that bounds it."""

import argparse
import tempfile
from pathlib import Path

import cv2

from benchmarks.harness import as_work, distinct_archive, seconds, show
from sslvnet.imaging.decode import decode
from sslvnet.imaging.overlay import to_jpeg
from sslvnet.inference.predictor import Predictor
from sslvnet.model.bundle import read_bundle
from sslvnet.screening import stages
from sslvnet.screening.blocks import tensors
from sslvnet.screening.decoder import Decoder
from sslvnet.system.allocator import keep_freed_memory
from sslvnet.system.threads import core_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--mode")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    keep_freed_memory()
    paths = distinct_archive(options.work / "archive", 56, options.source)
    bundle = read_bundle(options.model)
    predictor = Predictor(bundle, device="cpu", mode=options.mode, threads=1)
    size = bundle.architecture.image_size
    decoder, work = Decoder(size, 60), as_work(paths)
    prepared = stages.prepare(work, (), decoder)
    scored, pixels = stages.score(prepared, predictor), tensors(prepared, "pixels")

    with tempfile.TemporaryDirectory() as out:
        steps = {
            "prepare": (
                lambda: stages.prepare(work, (), decoder),
                lambda: (decode(p.read_bytes(), "", size).reduced for p in paths),
            ),
            "score": (lambda: stages.score(prepared, predictor), lambda: predictor.runtime(pixels)),
            "explain": (
                lambda: stages.explain(scored, bundle, out),
                lambda: (to_jpeg(pixels[0]) for _ in Path(out).glob("gradcam/*/*/*")),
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
