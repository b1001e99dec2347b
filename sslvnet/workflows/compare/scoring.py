"""Score files with two models, reading and decoding each file once."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslvnet.imaging.quality import Measures
from sslvnet.imaging.retina import resize
from sslvnet.inference.prediction import Prediction
from sslvnet.inference.predictor import Predictor
from sslvnet.screening import stages
from sslvnet.screening.blocks import in_blocks, tensors
from sslvnet.screening.decoder import shared_decoder
from sslvnet.screening.identity import tag_columns
from sslvnet.screening.job import ScreenJob
from sslvnet.screening.row import Row
from sslvnet.system.threads import map_ahead

_MOST_DECODERS = 8


class Seen(NamedTuple):
    row: Row
    """The file and its tags. Its status is `screened` only if both models scored it."""
    predictions: Sequence[Prediction] = ()
    pixels: np.ndarray | None = None
    aspect: float = 1.0


def score_with_each(work: Iterable[pa.Table], predictors: Sequence[Predictor]) -> Iterator[Seen]:
    """In order. The crop is made for the largest network, and shrunk for a smaller one."""
    sizes = [predictor.bundle.architecture.image_size for predictor in predictors]
    threads = min(predictors[0].threads, _MOST_DECODERS)

    def prepare(numbered: tuple[int, pa.Table]) -> pa.Table:
        decoder = shared_decoder(max(sizes), ScreenJob.decode_seconds, numbered[0] % threads)
        return stages.prepare(numbered[1], (), decoder)

    blocks = in_blocks(work, max(predictor.runtime.batch_size for predictor in predictors))
    for block in map_ahead(prepare, enumerate(blocks), threads):
        ready = stages.decoded(block)
        pixels, places = tensors(block, "pixels"), block["place"].to_pylist()
        measures = list(map(Measures._make, tensors(block, "measures")[ready].tolist()))
        answers = (
            predictor.score(
                np.array([resize(each, size, size) for each in pixels[ready]]), measures
            )
            for predictor, size in zip(predictors, sizes, strict=True)
        )
        said = dict(zip(ready.tolist(), zip(*answers, strict=True), strict=True))
        for i, row in enumerate(_rows(block)):
            for prediction in said.get(i, ()):
                if prediction.status != "screened":
                    row.status, row.reason = prediction.status, prediction.reason
            if row.status == "screened":
                yield Seen(row, said[i], pixels[i], places[i][2] / places[i][3])
            else:
                yield Seen(row)


def _rows(block: pa.Table) -> Iterator[Row]:
    names = ["uri", "content_hash", "status", "reason", "modified", "tags"]
    for cells in block.select(names).to_pylist():
        written, tags = datetime.fromtimestamp(cells.pop("modified"), UTC), dict(cells.pop("tags"))
        yield Row(written_at=written, **tag_columns(tags), **cells)
