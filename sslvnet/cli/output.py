"""Print summaries and tables. A file's name cannot steer the terminal."""

import json
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

CLEAN, FAILED, BAD_INPUT, ATTENTION, BUSY, INTERRUPTED = 0, 1, 2, 3, 4, 130


def as_json(value: Any) -> str:
    return json.dumps(_finite(value), default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) >= 0.001 or not value else f"{value:.1e}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, dict):
        return ", ".join(f"{key} {as_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    text = "" if value is None else str(value)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [list(header), *([as_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_summary(summary: dict[str, Any]) -> None:
    tables = {
        k: v for k, v in summary.items() if isinstance(v, list) and v and isinstance(v[0], dict)
    }
    width = max(map(len, summary))
    for name, value in summary.items():
        if name not in tables and as_text(value):
            print(f"{name.replace('_', ' '):{width}}  {as_text(value)}")
    for rows in tables.values():
        print()
        print_table(list(rows[0]), (list(row.values()) for row in rows))


def print_night(night: dict[str, Any]) -> None:
    def counts(*names: str) -> str:
        return ", ".join(f"{night[name]:,} {name}" for name in names)

    lines = {
        "run": f"{night['run_id']}: {night['outcome']}, in {night['seconds']:.1f} s",
        "files": counts("listed")
        + ": "
        + counts("unchanged", "screened", "skipped", "failed", "deferred", "pending"),
        "decisions": counts("refer", "review", "ungradable", "no_finding")
        if night["screened"]
        else None,
        "moved": f"{night['moved']:,} results went to a new name or identity"
        if night["moved"]
        else None,
        "device": night["device"] and f"{night['device']}, in {night['precision']}",
        "rate": f"{night['images_per_second']:.1f} files a second"
        if night["images_per_second"]
        else None,
        "model": night["model_id"],
        "other_models": f"{night['other_models']:,} results; --rescreen redoes them"
        if night["other_models"]
        else None,
        "results": night.get("out") and night["out"] + "/results",
    }
    if night["outcome"] == "dry_run":
        lines["run"] = "a dry run: the pending files would be read"
    print_summary(
        lines
        | {
            name: night.get(name)
            for name in ("manifest", "pattern", "fields", "database", "report", "samples")
        }
    )
