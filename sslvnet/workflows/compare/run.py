"""A comparison, top to bottom: choose the files, score them, measure, write."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from sslvnet.datasets.dataset import Dataset
from sslvnet.datasets.odir import read_odir
from sslvnet.errors import UserError
from sslvnet.evaluation.paired import paired_figures
from sslvnet.evaluation.scored import Scored
from sslvnet.evaluation.unseen import load_unseen
from sslvnet.inference.prediction import Prediction
from sslvnet.inference.predictor import Predictor
from sslvnet.io import storage
from sslvnet.io.columns import to_table
from sslvnet.io.listing import list_files
from sslvnet.model.bundle import Bundle, read_bundle
from sslvnet.model.outputs import LABELS
from sslvnet.report.comparison import render_page
from sslvnet.results.visits.rules import Rules
from sslvnet.screening.identity import FIELDS, Identities, identity_of
from sslvnet.screening.order import Work
from sslvnet.screening.statuses import DECISIONS
from sslvnet.system.threads import map_ahead
from sslvnet.workflows.compare.changes import Changes
from sslvnet.workflows.compare.scoring import Seen, score_with_each
from sslvnet.workflows.compare.workload import Workload, tally

_TABLE = re.compile(r"\.(csv|tsv|txt|xlsx?|parquet)$", re.IGNORECASE)
_FIRST_PART = "/results/part-000000001.parquet"


@dataclass(frozen=True, kw_only=True)
class Comparison:
    source: str
    """A label table, an ODIR folder, or an archive."""
    models: tuple[str, str]
    """A, the one in use, and B, the candidate. `bundled` is the package's own."""
    out: str
    manifest: str | None = None
    pattern: str | None = None
    fields: int | None = None
    limit: int | None = None


def compare(job: Comparison) -> dict[str, Any]:
    source, out = storage.resolve(job.source), storage.resolve(job.out)
    bundles = [read_bundle(None if model == "bundled" else model) for model in job.models]
    if bundles[0].model_id == bundles[1].model_id:
        raise UserError(f"Both models are {bundles[0].model_id}. Give two that differ.")
    if storage.is_local(source) and not storage.exists(source):
        raise UserError(f"{source} does not exist.")
    if (source + "/").startswith(out + "/"):
        raise UserError(f"--out cannot hold {source}. Give it a folder of its own.")
    if storage.is_local(out):
        storage.filesystem(out).makedirs(out, exist_ok=True)
    run = _Run(bundles)
    if _is_dataset(source):
        report = run.over_dataset(job, source)
    else:
        report = run.over_archive(job, source, _newest_first(source, out))

    page = storage.join(out, "index.html")
    storage.write(storage.join(out, "comparison.json"), json.dumps(report, indent=1).encode())
    storage.write(storage.join(out, "changes.csv"), run.changes.as_csv())
    storage.write(page, render_page(report, run.changes.pictured()).encode())
    return report | {"page": page}


class _Run:
    def __init__(self, bundles: list[Bundle]) -> None:
        self.bundles, self.changes = bundles, Changes()
        self.unread: dict[str, str | None] = {}
        self.skipped = 0

    def over_archive(self, job: Comparison, archive: str, files: list[Work]) -> dict[str, Any]:
        identities = Identities(archive, job.manifest, job.pattern)
        if job.manifest and not any(identities.in_manifest(each.uri) for each in files):
            raise UserError(
                f"The manifest names no file of the archive. Give paths below {archive}."
            )
        loads = [Workload(Rules.of(job.fields)) for _ in self.bundles]
        for seen in self._score(files[: job.limit], archive):
            row = seen.row
            identity = identities.of(row.uri, identity_of(row))
            for name in FIELDS:
                setattr(row, name, identity.get(name))
            if seen.predictions:
                self.changes.add(seen, row.uri.removeprefix(archive + "/"), None)
            if row.status != "skipped":
                for load, said in zip(loads, seen.predictions or [Prediction()] * 2, strict=True):
                    load.add(row, said)
        report = self._report(archive)
        report["older_files_left_out"] = len(files) - len(files[: job.limit])
        report["workload"]["visits"] = dict(
            zip("ab", (each.visits() for each in loads), strict=True)
        )
        return report

    def over_dataset(self, job: Comparison, source: str) -> dict[str, Any]:
        if job.manifest or job.pattern or job.fields or job.limit:
            raise UserError(
                f"--manifest, --pattern, --fields and --limit are for archives, and {source} has labels."
            )
        widest = max(self.bundles, key=lambda bundle: len(bundle.operating_point.labels))
        either = replace(widest, seen=[key for bundle in self.bundles for key in bundle.seen])
        dataset, left_out = load_unseen(source, either)
        folder = source if dataset.is_odir else storage.parent_of(source)
        said: list[list[Prediction]] = [[], []]
        for n, seen in enumerate(self._score(list(map_ahead(_as_work, dataset.uris, 16)), source)):
            row = seen.row
            unread = Prediction(status=row.status, reason=row.reason)
            for own, prediction in zip(said, seen.predictions or [unread] * 2, strict=True):
                own.append(replace(prediction, uri=row.uri, gradcam={}))
            if seen.predictions:
                row.patient_id = dataset.patients[n]
                self.changes.add(seen, row.uri.removeprefix(folder + "/"), _truth(dataset, n))
        a, b = (
            Scored.from_predictions(dataset, bundle.operating_point, own)
            for bundle, own in zip(self.bundles, said, strict=True)
        )
        return self._report(source) | {
            "unread": a.unreadable,
            "skipped": 0,
            "patients": len(set(a.dataset.patients)),
            "seen_images_left_out": left_out,
            "missing": dataset.missing,
            "paired": paired_figures(a, b),
        }

    def _score(self, files: list[Work], source: str) -> Iterator[Seen]:
        predictors = [Predictor(bundle) for bundle in self.bundles]
        self.modes = [predictor.mode for predictor in predictors]
        scored = score_with_each(_tables(files), predictors)
        for seen in tqdm(scored, "Scoring", len(files), unit=" files", disable=None):
            if seen.row.status == "skipped":
                self.skipped += 1
            elif not seen.predictions:
                self.unread[seen.row.uri] = seen.row.reason
            yield seen
        if not self.changes.pairs:
            raise UserError(f"{source} holds no photograph that can be read.")

    def _report(self, source: str) -> dict[str, Any]:
        pairs = self.changes.pairs
        by_side = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))
        models = (
            {
                "model_id": bundle.model_id,
                "location": bundle.location,
                "image_size": bundle.architecture.image_size,
                "precision": mode,
            }
            for bundle, mode in zip(self.bundles, self.modes, strict=True)
        )
        return {
            "source": source,
            "models": dict(zip("ab", models, strict=True)),
            "images": pairs.total(),
            "skipped": self.skipped,
            "unread": self.unread,
            "changes": self.changes.counts(),
            "decisions": {a: {b: pairs[a, b] for b in DECISIONS} for a in DECISIONS},
            "workload": {"images": dict(zip("ab", map(tally, by_side), strict=True))},
        }


def _is_dataset(source: str) -> bool:
    if _TABLE.search(source):
        return True
    try:
        return any(read_odir(source, LABELS))
    except UserError:
        note = "%s is no label table or ODIR folder, so it is compared without labels."
        logging.getLogger(__name__).warning(note, source)
        return False


def _newest_first(archive: str, out: str) -> list[Work]:
    files = []
    for entry in (entry for page in list_files(archive, out) for entry in page):
        uri = os.fsencode(entry.uri).decode(errors="backslashreplace")
        files.append(Work(uri, *entry[1:], bad_name=uri != entry.uri))
    # A night's OUT may lie inside the archive, and its pictures are no photographs.
    outs = tuple(
        f.uri.removesuffix(_FIRST_PART) + "/" for f in files if f.uri.endswith(_FIRST_PART)
    )
    files = [file for file in files if not file.uri.startswith(outs)]
    return sorted(files, key=lambda file: (file.modified, file.uri), reverse=True)


def _as_work(uri: str) -> Work:
    return Work(uri, "", storage.filesystem(uri).size(uri), 0.0)


def _tables(files: list[Work]) -> Iterable[pa.Table]:
    return (to_table(Work, files[start : start + 4096]) for start in range(0, len(files), 4096))


def _truth(dataset: Dataset, row: int) -> list[str]:
    return [dataset.labels[n] for n in np.flatnonzero(dataset.targets[row] == 1)]
