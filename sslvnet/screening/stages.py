"""What happens to a chunk of files: prepare, score, explain. Only scoring needs torch."""

import hashlib
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sslvnet.imaging.formats import HEAD_BYTES, NotScored, failed, recognise, skipped
from sslvnet.imaging.overlay import overlay, to_jpeg
from sslvnet.imaging.quality import Measures
from sslvnet.imaging.retina import Retina
from sslvnet.inference.gate import NOT_FUNDUS
from sslvnet.inference.prediction import Prediction
from sslvnet.io import storage
from sslvnet.io.listing import NOT_A_FILE
from sslvnet.screening.decoder import Decoder
from sslvnet.screening.plan import Row, Work
from sslvnet.system.threads import map_ahead

if TYPE_CHECKING:
    from sslvnet.inference.predictor import Predictor

_SNIFF_ABOVE = 16 * 2**20
_READ_AHEAD_BYTES = 256 * 2**20
_REQUESTS = 16
_scoring = threading.Lock()


@dataclass
class Item:
    row: Row
    retina: Retina | None = None
    measures: Measures | None = None
    prediction: Prediction | None = None


def prepare(chunk: list[Work], decode: Decoder) -> list[Item]:
    """One item a file, whatever is wrong with it. Reads run ahead of decoding."""
    ahead = int(np.clip(_READ_AHEAD_BYTES // max(*(work.size for work in chunk), 1), 1, _REQUESTS))
    threads = min(ahead, 2) if storage.is_local(chunk[0].uri) else ahead
    items = []
    for work, data in zip(chunk, map_ahead(_read, chunk, threads, ahead), strict=True):
        item = Item({"uri": work.uri, "source_version": work.version, "status": "screened"})
        try:
            if isinstance(data, NotScored):
                raise data
            item.row["content_hash"] = digest = hashlib.sha256(data).hexdigest()
            if work.known_content and digest.startswith(work.known_content):
                item.row["status"] = "unchanged"
            else:
                item.retina, item.measures = decode(data, storage.name_of(work.uri))
                item.row["tags"] = item.retina.tags
        except NotScored as problem:
            detail = problem.detail.replace("\0", "").encode(errors="replace").decode() or None
            item.row |= {
                "status": problem.status,
                "reason": problem.reason,
                "detail": detail,
                "tags": problem.tags,
            }
        items.append(item)
    return items


def _read(work: Work) -> bytes | NotScored:
    if work.bad_name:
        return failed("bad_name", "the file's name is not UTF-8")
    if work.size == NOT_A_FILE:
        return skipped("not_a_file")
    try:
        if work.size > _SNIFF_ABOVE:
            recognise(storage.read(work.uri, HEAD_BYTES), storage.name_of(work.uri), work.size)
        data = storage.read(work.uri)
    except NotScored as problem:
        return problem
    # Each store has its own errors, and none of them is the file's fault.
    except Exception as error:
        return NotScored("deferred", storage.read_problem(error), str(error)[:200])
    return data if len(data) == work.size else NotScored("deferred", "changing")


def score(items: list[Item], predictor: "Predictor") -> list[Item]:
    ready = [(item, item.retina, item.measures) for item in items if item.retina and item.measures]
    pixels = np.array([retina.pixels for _, retina, _ in ready])
    with _scoring:
        predictions = predictor.score(pixels, [measures for _, _, measures in ready])
    for (item, _, _), prediction in zip(ready, predictions, strict=True):
        item.prediction = prediction
    return items


def explain(items: list[Item], out: str, model_id: str) -> list[Row]:
    """Write the pictures, then return the rows that point to them."""
    pictures: dict[str, bytes] = {}
    for item in items:
        if (found := item.prediction) is None or item.retina is None:
            continue
        row, pixels, aspect = item.row, item.retina.pixels, item.retina.aspect
        row |= {
            name: getattr(found, name)
            for name in ("status", "reason", "decision", "risk", "quality", "uncertainty")
        }
        if found.status != "screened":
            continue
        row["labels"] = found.labels
        row |= {f"prob_{label}": value for label, value in found.probabilities.items()}
        row |= {f"uncertainty_{label}": value for label, value in found.uncertainties.items()}
        stem = storage.join(row["content_hash"][:2], row["content_hash"][:32])
        for label, heat in found.gradcam.items():
            uri = row[f"gradcam_{label}"] = storage.join(
                out, "gradcam", model_id, f"{stem}-{label}.jpg"
            )
            pictures[uri] = to_jpeg(overlay(pixels, heat), aspect)
        # What is no retina may be a screenshot full of names, so it is not copied.
        if found.decision != "no_finding" and found.reason != NOT_FUNDUS:
            uri = row["retina"] = storage.join(out, "retinas", f"{stem}.jpg")
            pictures[uri] = to_jpeg(pixels, aspect)
    threads = 1 if storage.is_local(out) else _REQUESTS
    list(map_ahead(lambda uri: storage.write(uri, pictures[uri], durable=False), pictures, threads))
    return [item.row for item in items]
