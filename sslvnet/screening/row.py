"""A result. The Parquet schema, the SQL table and `schemas/` all come from this one type."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sslvnet.io.columns import column, schema_of

KNOWN = "known"
"""What a worker says of bytes that were scored before. It is never stored."""

_PROBABILITY = "Calibrated probability."
_VARIANCE = "Variance under MC dropout."
_OVERLAY = "The overlay's URI, when found."
_UNKNOWN = "Null when unknown."
_DICOM = "From DICOM."


@dataclass(slots=True)
class Row:
    """New columns go at the end, with a SQL migration."""

    uri: str = column("The absolute path or URL, unescaped.", "")
    source_version: str = column("The size and change stamp that the listing showed.", "")
    content_hash: str | None = column("SHA-256 of the bytes; null when they were not all read.")
    run_id: str | None = column("The run that gave the file this result and this identity.")
    model_id: str | None = column("The model. An untrained one starts with 'untrained-'.")
    screened_at: datetime | None = column("When that run gave them.")
    part: int | None = column("The Parquet part's number. A file's highest is its last row.")
    status: str = column(
        "screened, skipped, failed or deferred. moved, gone and retracted end a file's result.",
        "screened",
    )
    reason: str | None = column("A code for the status, or for an ungradable or review decision.")
    detail: str | None = column("The decoder's or the store's own words, or why it was retracted.")
    site: str | None = column(_UNKNOWN)
    patient_id: str | None = column(_UNKNOWN)
    visit_date: date | None = column(_UNKNOWN)
    eye: str | None = column("left, right, or null when unknown.")
    naming: str | None = column("A hash of what the manifest and the path said.")
    decision: str | None = column("refer, review, ungradable or no_finding; null unless screened.")
    labels: list[str] | None = column("The labels found; empty when ungradable. JSON text in SQL.")
    risk: float | None = column("The chance of any disease.")
    quality: float | None = column(
        "0 to 1. Under 0.25 is unreadable; under 0.5 is never no_finding."
    )
    uncertainty: float | None = column("The model's doubt about the image; higher is less sure.")
    prob_normal: float | None = column(_PROBABILITY)
    prob_diabetic_retinopathy: float | None = column(_PROBABILITY)
    prob_glaucoma: float | None = column(_PROBABILITY)
    prob_cataract: float | None = column(_PROBABILITY)
    prob_amd: float | None = column(_PROBABILITY)
    prob_hypertension: float | None = column(_PROBABILITY)
    prob_myopia: float | None = column(_PROBABILITY)
    prob_other: float | None = column(_PROBABILITY)
    uncertainty_normal: float | None = column(_VARIANCE)
    uncertainty_diabetic_retinopathy: float | None = column(_VARIANCE)
    uncertainty_glaucoma: float | None = column(_VARIANCE)
    uncertainty_cataract: float | None = column(_VARIANCE)
    uncertainty_amd: float | None = column(_VARIANCE)
    uncertainty_hypertension: float | None = column(_VARIANCE)
    uncertainty_myopia: float | None = column(_VARIANCE)
    uncertainty_other: float | None = column(_VARIANCE)
    gradcam_diabetic_retinopathy: str | None = column(_OVERLAY)
    gradcam_glaucoma: str | None = column(_OVERLAY)
    gradcam_cataract: str | None = column(_OVERLAY)
    gradcam_amd: str | None = column(_OVERLAY)
    gradcam_hypertension: str | None = column(_OVERLAY)
    gradcam_myopia: str | None = column(_OVERLAY)
    gradcam_other: str | None = column(_OVERLAY)
    gradcam_normal: str | None = column("Always null: only diseases are explained.")
    retina: str | None = column("The URI of the photograph for graders, black round the retina.")
    dr_grade: int | None = column("Retinopathy on the international scale, 0 to 4.")
    prob_referable_dr: float | None = column("The chance of grade 2 or worse.")
    eye_seen: str | None = column("left or right, from the picture; null when unsure.")
    more_labels: str | None = column("JSON: the same figures for labels without columns.")
    field: str | None = column("macula, disc or a programme's own word; null when unknown.")
    camera: str | None = column("Maker and model, from DICOM or EXIF.")
    issuer: str | None = column("Who issued patient_id. Where null, the site did.")
    study_uid: str | None = column(_DICOM)
    series_uid: str | None = column(_DICOM)
    sop_uid: str | None = column(_DICOM)
    sop_class_uid: str | None = column(_DICOM)
    accession: str | None = column(_DICOM)
    written_at: datetime | None = column("When the file was written. A move keeps it.")
    recorded_at: datetime | None = column("When the row entered the record.")

    def set_by_label(self, kind: str, by_label: Mapping[str, Any]) -> None:
        """`kind` is prob, uncertainty or gradcam."""
        for label, value in by_label.items():
            name = f"{kind}_{label}"
            if label in COLUMN_LABELS:
                setattr(self, name, value)
            else:
                self.more_labels = json.dumps(json.loads(self.more_labels or "{}") | {name: value})


SCHEMA = schema_of(Row)
COLUMN_LABELS = tuple(
    name.removeprefix("uncertainty_") for name in SCHEMA.names if name.startswith("uncertainty_")
)
FILE_COLUMNS = (
    *("uri", "source_version", "content_hash", "run_id", "screened_at", "written_at", "naming"),
    *("site", "issuer", "patient_id", "visit_date", "eye", "field", "camera"),
    *("study_uid", "series_uid", "sop_uid", "sop_class_uid", "accession"),
)
"""These describe a file. The others are what became of its bytes."""


def by_label(row: Any, kind: str) -> dict[str, Any]:
    """What `set_by_label` stored, from a `Row` or from a row of SQL."""
    cells = {f"{kind}_{label}": getattr(row, f"{kind}_{label}") for label in COLUMN_LABELS}
    return {
        name.removeprefix(f"{kind}_"): value
        for name, value in (cells | json.loads(row.more_labels or "{}")).items()
        if value is not None and name.startswith(f"{kind}_")
    }


def pictures_of(row: Any) -> list[str]:
    return [uri for uri in (row.retina, *by_label(row, "gradcam").values()) if uri]
