"""The other things that users wait for. Name the measurements to take, or none for all."""

import argparse
import asyncio
import io
import os
import subprocess
import sys
import tempfile
import threading
import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pydicom
import simplejpeg

from benchmarks.harness import (
    SSLVNET,
    distinct_archive,
    examples_of,
    photographs,
    run_command,
    seconds,
    show,
)
from sslvnet import load_model
from sslvnet.evaluation.bootstrap import with_intervals
from sslvnet.imaging.quality import measure
from sslvnet.imaging.retina import load_retina
from sslvnet.io import storage
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.model.network import SSLVNet
from sslvnet.model.outputs import LABELS
from sslvnet.results.lock import s3_client
from sslvnet.training.classifier import Classifier
from sslvnet.training.recipe import RECIPES
from sslvnet.training.run_folder import RunFolder
from sslvnet.training.untrained import init_model
from tests.forms import dicom


def screen(archive: object, out: str, *flags: object, **options: object) -> dict:
    return run_command(
        [*SSLVNET, "screen", archive, "--out", out, "--json", *flags], poll=3, **options
    )


def start_up(work: Path, source: Path | None, scratch: str) -> None:
    distinct_archive(work / "sixteen", 16, source)
    show(
        "--help", seconds=seconds(lambda: subprocess.run([*SSLVNET, "--help"], capture_output=True))
    )
    for name in ("first time", "cached"):
        night = screen(
            work / "sixteen",
            f"{scratch}/{name}",
            env=os.environ | {"SSLVNET_CACHE": f"{scratch}/cache"},
        )
        show(f"16 images, {name}", seconds=night["wall"])


def formats(work: Path, source: Path | None, scratch: str) -> None:
    """From bytes to the model's input, the measures and the picture, beside the codec, and it plus one resize."""
    cv2.setNumThreads(1)
    original = photographs(source)[0]
    for megapixels in (2, 20):
        scale = (megapixels * 1e6 / original[..., 0].size) ** 0.5
        pixels = cv2.resize(original, None, fx=scale, fy=scale)
        files = {
            suffix: cv2.imencode(f".{suffix}", pixels)[1].tobytes()
            for suffix in ("jpg", "png", "tif")
        }
        codecs = {
            "jpg": lambda data: simplejpeg.decode_jpeg(data, min_height=448, min_width=448),
            "dcm": lambda data: pydicom.dcmread(io.BytesIO(data)).pixel_array,
        }
        for suffix, data in (files | {"dcm": dicom(pixels[..., ::-1].copy())}).items():
            codec = codecs.get(
                suffix, lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
            )
            calls = {
                "ms": lambda data: measure(load_retina(data, "", 448, picture=True)),
                "codec_ms": codec,
                "codec_and_resize_ms": lambda data, codec=codec: cv2.resize(
                    codec(data), (448, 448), interpolation=cv2.INTER_AREA
                ),
            }
            times = {
                name: 1000 * min(seconds(partial(call, data)) for _ in range(5))
                for name, call in calls.items()
            }
            show(f"{suffix}, {megapixels} MP", **times)


def python(work: Path, source: Path | None, scratch: str) -> None:
    paths = distinct_archive(work / "archive", 224, source)
    predictor = load_model()
    predictor.predict(paths[:8])
    show(
        "predict",
        one_ms=1000 * seconds(lambda: predictor.predict(paths[9])),
        per_second=224 / seconds(lambda: predictor.predict(paths)),
    )
    for images in (1000, 20_000):
        scores, truth = np.random.default_rng(0).random((2, images, 8))
        arrays = (truth < 0.2) * 1.0, scores, scores > 0.5, np.arange(images) // 2
        show(f"bootstrap, {images} images", seconds=seconds(lambda a=arrays: with_intervals(*a)))


def evaluation(work: Path, source: Path | None, scratch: str) -> None:
    """The whole command, with made-up labels, beside a script that only predicts."""
    paths, rng = distinct_archive(work / "archive", 896, source), np.random.default_rng(0)
    script = "import sslvnet, sys; sslvnet.load_model().predict(sys.argv[1:])"
    for count in (56, 896):
        rows = [
            f"{path.resolve()},{number // 2},{','.join(map(str, rng.multinomial(1, [1 / 8] * 8)))}"
            for number, path in enumerate(paths[:count])
        ]
        table = Path(scratch, f"{count}.csv")
        table.write_text("\n".join([f"image,patient_id,{','.join(LABELS)}", *rows]))
        commands = {
            "seconds": [*SSLVNET, "evaluate", table, "--out", f"{scratch}/{count}"],
            "predict_seconds": [sys.executable, "-c", script, *paths[:count]],
        }
        run = partial(subprocess.run, check=True, capture_output=True)
        times = {name: seconds(partial(run, command)) for name, command in commands.items()}
        show(f"evaluate, {count} images", **times)


def epoch(work: Path, source: Path | None, scratch: str) -> None:
    """An epoch of `small` with its checkpoint, beside forward and backward passes on one batch."""
    paths = distinct_archive(work / "archive", 224, source)
    trainer = Classifier(
        SSLVNet(ARCHITECTURES["small"], len(LABELS)),
        replace(RECIPES["small"], epochs=1),
        examples_of(paths, 448, scratch),
    ).trainer
    batch = next(trainer.batches())
    trainer.backward(batch)
    show(
        "a training epoch",
        per_second=len(paths) / seconds(lambda: trainer.fit(RunFolder(f"{scratch}/run"))),
        passes_per_second=trainer.batch_size / seconds(lambda: trainer.backward(batch)),
    )


def memory(work: Path, source: Path | None, scratch: str) -> None:
    """With the miniature model, so that any growth in the pipeline stands out."""
    small = work / "small_source"
    small.mkdir(exist_ok=True)
    for number, pixels in enumerate(photographs(source)):
        cv2.imwrite(str(small / f"{number}.jpg"), cv2.resize(pixels, None, fx=0.2, fy=0.2))
    distinct_archive(work / "many", 5000, small)
    model = init_model("tiny", f"{scratch}/tiny").location
    for count in (500, 5000):
        night = screen(work / "many", f"{scratch}/{count}", "--model", model, "--limit", count)
        show(f"{count} images", peak_mb=night["peak_mb"], per_second=night["images_per_second"])


def s3(work: Path, source: Path | None, scratch: str) -> None:
    """Needs $AWS_ENDPOINT_URL of a test server on this machine. A proxy delays each request by 30 ms."""
    paths, bucket = (
        distinct_archive(work / "archive", 896, source)[:640],
        f"bench-{uuid.uuid4().hex[:8]}",
    )
    s3_client().create_bucket(Bucket=bucket)
    for path in paths:
        storage.write(f"s3://{bucket}/in/{path.name}", path.read_bytes())
    slow = os.environ | {
        "AWS_ENDPOINT_URL": _delaying_proxy(urlsplit(os.environ["AWS_ENDPOINT_URL"]).port)
    }
    local = screen(work / "archive", f"{scratch}/local", "--limit", len(paths))
    remote = screen(f"s3://{bucket}/in", f"s3://{bucket}/out", env=slow)
    show(
        "S3 with 30 ms a request",
        per_second=remote["images_per_second"],
        local_per_second=local["images_per_second"],
    )


def _delaying_proxy(port: int) -> str:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(2**20):
            if data.startswith((b"GET ", b"PUT ", b"HEAD ", b"POST ")):
                await asyncio.sleep(0.03)
            writer.write(data)
        writer.close()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, requests), pump(answers, writer), return_exceptions=True)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def main() -> None:
    measurements = {
        each.__name__: each for each in (start_up, formats, python, evaluation, epoch, memory, s3)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source", type=Path)
    parser.add_argument("--only", nargs="+", choices=measurements, default=list(measurements))
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            measurements[name](options.work, options.source, scratch)


if __name__ == "__main__":
    main()
