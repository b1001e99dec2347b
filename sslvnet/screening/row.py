"""The columns of a result. Parquet, SQL and `schemas/` all follow this list."""

import pyarrow as pa

from sslvnet.model.outputs import DISEASES, LABELS

FORMAT_VERSION = 1

_TEXT, _NUMBER = pa.string(), pa.float64()
_COLUMNS = [
    ("uri", _TEXT, "The absolute path or URL, unescaped."),
    ("source_version", _TEXT, "The size and change stamp that the listing showed."),
    ("content_hash", _TEXT, "SHA-256 of the bytes; null when they were not all read."),
    ("run_id", _TEXT, "The run that wrote the row."),
    ("model_id", _TEXT, "The run's model. An untrained one starts with 'untrained-'."),
    ("screened_at", pa.timestamp("us", "UTC"), "When the row was made."),
    ("part", pa.int64(), "The Parquet part's number. A file's highest is its current row."),
    ("status", _TEXT, "screened, skipped, failed or deferred."),
    ("reason", _TEXT, "A short code for the status, or for an ungradable or review decision."),
    ("detail", _TEXT, "The decoder's or the store's own words."),
    ("site", _TEXT, "Null when unknown."),
    ("patient_id", _TEXT, "Null when unknown."),
    ("visit_date", pa.date32(), "Null when unknown."),
    ("eye", _TEXT, "left, right, or null when unknown."),
    ("naming", _TEXT, "A hash of what the manifest and the path said, for --rescreen."),
    ("decision", _TEXT, "refer, review, ungradable or no_finding; null unless screened."),
    ("labels", pa.list_(_TEXT), "The labels found; empty when ungradable. JSON text in SQL."),
    ("risk", _NUMBER, "The chance of any disease."),
    ("quality", _NUMBER, "0 to 1. Under 0.25 is unreadable; under 0.5 is never no_finding."),
    ("uncertainty", _NUMBER, "The model's doubt about the image; higher is less sure."),
    *((f"prob_{label}", _NUMBER, "Calibrated probability.") for label in LABELS),
    *((f"uncertainty_{label}", _NUMBER, "Variance under MC dropout.") for label in LABELS),
    *((f"gradcam_{label}", _TEXT, "The overlay's URI, when found.") for label in DISEASES),
    ("gradcam_normal", _TEXT, "Always null: only diseases are explained."),
    ("retina", _TEXT, "The URI of the cropped retina, for images that a person will see."),
]

DESCRIPTIONS = {name: description for name, _, description in _COLUMNS}
SCHEMA = pa.schema(
    [(name, kind) for name, kind, _ in _COLUMNS], {"sslvnet_format": str(FORMAT_VERSION)}
)
