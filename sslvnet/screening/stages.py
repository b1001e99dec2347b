"""What happens to a block of files: prepare, score, explain. Only scoring needs the network.

Each stage takes a table with a row a file, and the first two return it with more columns.
"""

import hashlib
from collections.abc import Container
from concurrent.futures import CancelledError
from datetime import UTC, datetime
from threading import Event

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslvnet.imaging.formats import HEAD_BYTES, NotScored, failed, recognise, skipped
from sslvnet.imaging.overlay import overlay_jpeg
from sslvnet.imaging.quality import Measures
from sslvnet.imaging.reading import read_file
from sslvnet.imaging.tags import plain, read_tags
from sslvnet.inference.answers import Answers
from sslvnet.inference.gate import NOT_FUNDUS
from sslvnet.inference.judgement import judge
from sslvnet.inference.prediction import Prediction
from sslvnet.inference.predictor import Predictor
from sslvnet.io import columns, storage
from sslvnet.io.listing import NOT_A_FILE
from sslvnet.model.bundle import Bundle
from sslvnet.screening.blocks import tensor_column, tensors, with_columns
from sslvnet.screening.decoder import Decoder
from sslvnet.screening.identity import tag_columns
from sslvnet.screening.order import Work
from sslvnet.screening.row import KNOWN, Row
from sslvnet.system.threads import map_ahead

_SNIFF_ABOVE = 16 * 2**20
_TAG_BYTES = 256 * 2**10
_READ_AHEAD_BYTES = 256 * 2**20
_REQUESTS, _FLUSHES = 16, 4
_ANSWERS = tuple(name for name in Answers._fields if name != "embeddings")
_FOUND = pa.schema(
    {name: pa.string() for name in ("content_hash", "status", "reason", "detail")}
    | {
        "tags": pa.map_(pa.string(), pa.string()),
        "picture": pa.large_binary(),
        "place": pa.list_(pa.int64()),
    }
)


def prepare(
    work: pa.Table, known: Container[str], decode: Decoder, stop: Event | None = None
) -> pa.Table:
    """Read, hash and decode. A file that yields no pixels has zeros, and a status that says why."""
    files = columns.from_table(Work, work)
    pixels = np.zeros((len(files), decode.size, decode.size, 3), np.uint8)
    measures = np.zeros((len(files), len(Measures._fields)))
    ahead = int(np.clip(_READ_AHEAD_BYTES // max(*(file.size for file in files), 1), 1, _REQUESTS))
    threads = min(ahead, 2) if storage.is_local(files[0].uri) else ahead
    found: list[dict[str, object]] = []
    for i, content in enumerate(map_ahead(_read, files, threads, ahead)):
        if stop and stop.is_set():
            raise CancelledError
        row: dict[str, object] = {}
        found.append(row)
        try:
            if isinstance(content, NotScored):
                raise content
            data, digest = content
            row["content_hash"] = digest
            if digest in known:
                row |= {"status": KNOWN, "tags": read_tags(data)}
                continue
            retina, measures[i] = decode(data, storage.name_of(files[i].uri))
            pixels[i] = retina.pixels
            row |= {"status": "screened", "tags": retina.tags}
            row |= {"picture": retina.picture, "place": retina.place}
        except NotScored as problem:
            row |= {"status": problem.status, "reason": problem.reason, "tags": problem.tags}
            row["detail"] = plain(problem.detail.replace("\0", "")) or None
    return with_columns(
        work,
        **{
            field.name: pa.array([r.get(field.name) for r in found], field.type) for field in _FOUND
        },
        measures=tensor_column(measures),
        pixels=tensor_column(pixels),
    )


def _read(work: Work) -> tuple[bytes, str] | NotScored:
    if work.bad_name:
        return failed("bad_name", "the file's name is not UTF-8")
    if work.size == NOT_A_FILE:
        return skipped("not_a_file")
    head = b""
    try:
        if work.size > _SNIFF_ABOVE:
            head = read_file(work.uri, _TAG_BYTES)
            recognise(head[:HEAD_BYTES], storage.name_of(work.uri), work.size)
        data = read_file(work.uri)
    except NotScored as problem:
        problem.tags = read_tags(head)
        return problem
    if len(data) != work.size:
        return NotScored("deferred", "changing")
    return data, hashlib.sha256(data).hexdigest()


def decoded(block: pa.Table) -> np.ndarray:
    """The numbers of the rows that hold pixels."""
    return np.asarray(pc.indices_nonzero(pc.equal(block["status"], "screened")))


def score(block: pa.Table, predictor: Predictor) -> pa.Table:
    """Add the network's answers. No Python runs for each image, so one process can feed a GPU."""
    ready, pixels = decoded(block), tensors(block, "pixels")
    # With nothing to score, one blank image gives the columns their shapes.
    ready = ready if len(ready) else np.zeros(1, int)
    answers = predictor.runtime(pixels if len(ready) == len(block) else pixels[ready])
    added = {
        "device": pa.repeat(predictor.runtime.device_name, len(block)),
        "precision": pa.repeat(predictor.mode, len(block)),
    }
    for name in _ANSWERS:
        values = getattr(answers, name)
        spread = np.zeros((len(block), *values.shape[1:]), values.dtype)
        spread[ready] = values
        added[name] = tensor_column(spread)
    return with_columns(block, **added)


def explain(block: pa.Table, bundle: Bundle, out: str) -> pa.Table:
    """Decide, make the pictures durable, and then return the rows that point to them."""
    rows, ready = _bare_rows(block), decoded(block)
    pictures: dict[str, bytes] = {}
    if len(ready):
        said = {name: tensors(block, name)[ready] for name in _ANSWERS}
        measures = list(map(Measures._make, tensors(block, "measures")[ready].tolist()))
        predictions = judge(bundle, Answers(**said, embeddings=np.empty(0)), measures)
        pixels, places = tensors(block, "pixels"), block["place"].to_pylist()
        for i, found in zip(ready.tolist(), predictions, strict=True):
            row = rows[i]
            _fill(row, found)
            if row.status != "screened" or row.content_hash is None:
                continue
            stem = storage.join(row.content_hash[:2], row.content_hash[:32])
            for label, heat in found.gradcam.items():
                uri = storage.join(out, "gradcam", bundle.model_id, f"{stem}-{label}.jpg")
                row.set_by_label("gradcam", {label: uri})
                pictures[uri] = overlay_jpeg(pixels[i], heat, places[i])
            # What is no retina may be a screenshot full of names, so it is not copied.
            if found.reason != NOT_FUNDUS:
                row.retina = storage.join(out, "retinas", f"{stem}.jpg")
                pictures[row.retina] = block["picture"][i].as_py()
    # Together, so that a disk commits them in a few flushes and a store's delays overlap.
    threads = _FLUSHES if storage.is_local(out) else _REQUESTS
    list(map_ahead(lambda uri: storage.write(uri, pictures[uri]), pictures, threads, len(pictures)))
    return columns.to_table(Row, rows)


def _bare_rows(block: pa.Table) -> list[Row]:
    names = ["uri", "version", "modified", "tags", "content_hash", "status", "reason", "detail"]
    return [
        Row(
            source_version=cells.pop("version"),
            written_at=datetime.fromtimestamp(cells.pop("modified"), UTC),
            **tag_columns(dict(cells.pop("tags"))),
            **cells,
        )
        for cells in block.select(names).to_pylist()
    ]


def _fill(row: Row, found: Prediction) -> None:
    row.status, row.reason = found.status, found.reason
    if found.status == "screened":
        row.decision, row.labels, row.risk = found.decision, found.labels, found.risk
        row.quality, row.uncertainty = found.quality, found.uncertainty
        row.dr_grade, row.prob_referable_dr = found.dr_grade, found.prob_referable_dr
        row.eye_seen = found.eye_seen
        row.set_by_label("prob", found.probabilities)
        row.set_by_label("uncertainty", found.uncertainties)
