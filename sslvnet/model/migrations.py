"""One step for each older format of `bundle.json`. Each changes the fields in place."""

from collections.abc import Callable
from typing import Any


def _add_spot_counter(fields: dict[str, Any]) -> None:
    fields["architecture"]["spot_counter"] = False


def _list_outputs(fields: dict[str, Any]) -> None:
    point = fields["operating_point"]
    columns = [point.pop(name) for name in ("learned", "scales", "shifts", "thresholds")]
    point["outputs"] = [
        dict(
            zip(("name", "learned", "scale", "shift", "threshold"), row, strict=True), kind="label"
        )
        for row in zip(fields.pop("labels"), *columns, strict=True)
    ]


STEPS: dict[int, Callable[[dict[str, Any]], None]] = {1: _add_spot_counter, 2: _list_outputs}
"""From each format to the next."""
