"""Declare a job's setting once, for its flag, its spec key and its JSON Schema."""

from dataclasses import MISSING, field
from typing import Any

MODEL_HELP = "A model bundle's folder or URL, instead of the bundled one."
DATASET_HELP = "An ODIR folder, or a CSV, xlsx or Parquet table of images, patients and labels."


def option(description: str, default: Any = MISSING, **more: Any) -> Any:
    """A dataclass field. `more` holds pydantic's bounds (`ge`, `lt`, ...)."""
    return field(default=default, metadata={"description": description, **more})
