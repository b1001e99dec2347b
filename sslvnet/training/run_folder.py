"""A training run's folder: settings, checkpoint, progress and TensorBoard logs."""

import io
import json
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from sslvnet.errors import UserError
from sslvnet.io import storage

PROGRESS, CHECKPOINT = "progress.json", "checkpoint.pt"


class RunFolder:
    def __init__(self, location: str) -> None:
        self.location = storage.resolve(location)
        self._top, self._stage = self, "Training"
        self.listener: Callable[[dict[str, float], str], None] | None = None
        """Told of each checkpoint, on every worker: the latest figures, and its folder."""

    def stage(self, name: str) -> "RunFolder":
        """A run within this one, which shows its progress as this one's."""
        inner = RunFolder(self.path("stages", name))
        inner._top, inner._stage = self, name
        return inner

    def show_progress(self, step: int, steps: int, loss: float) -> None:
        self._top.write_json(
            PROGRESS, {"stage": self._stage, "step": step, "steps": steps, "loss": loss}
        )

    def announce(self, figures: dict[str, float]) -> None:
        if self._top.listener:
            self._top.listener(figures, self.location)

    def path(self, *names: str) -> str:
        return storage.join(self.location, *names)

    def has(self, name: str) -> bool:
        return storage.exists(self.path(name))

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(storage.read(self.path(name)))
        except ValueError as error:
            raise UserError(f"{self.path(name)} is damaged. Train in a new folder.") from error

    def write_json(self, name: str, value: Any) -> None:
        storage.write(self.path(name), json.dumps(value, indent=1).encode())

    def claim(self, settings: dict[str, Any]) -> None:
        """Record the settings of a new run, or check them against the run being resumed."""
        if not self.has("settings.json"):
            if any(not name.startswith(".") for name in storage.names_in(self.location)):
                raise UserError(f"{self.location} is not empty and holds no training run.")
            self.write_json("settings.json", settings)
            return
        self._read_checkpoint()
        before, now = self.read_json("settings.json"), json.loads(json.dumps(settings))
        keys = [key for key in before | now if before.get(key) != now.get(key)]
        if keys:
            changes = "; ".join(f"{key} was {before.get(key)}, now {now.get(key)}" for key in keys)
            raise UserError(
                f"{self.location} holds a run with other settings ({changes}). "
                "Choose a new folder, or repeat the settings to resume."
            )

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        storage.write(self.path(CHECKPOINT), buffer.getvalue())

    def load_checkpoint(self) -> dict[str, Any] | None:
        data = self._read_checkpoint()
        return dict(torch.load(data, map_location="cpu", weights_only=True)) if data else None

    def _read_checkpoint(self) -> io.BytesIO | None:
        """torch writes a zip file, whose index and sums show a cut or a changed byte."""
        if not self.has(CHECKPOINT):
            return None
        data = storage.read(self.path(CHECKPOINT))
        with suppress(zipfile.BadZipFile):
            if zipfile.ZipFile(io.BytesIO(data)).testzip() is None:
                return io.BytesIO(data)
        raise UserError(
            f"{self.path(CHECKPOINT)} is cut short or damaged. "
            "Restore it, or delete it to train from the start."
        )

    def write_tensorboard(self, scalars: list[tuple[str, float, int, float]]) -> None:
        """Rewrite the log from (tag, value, step, time), so that a resumed run repeats no step."""
        from tensorboardX import SummaryWriter

        with tempfile.TemporaryDirectory() as scratch:
            with SummaryWriter(scratch) as writer:
                for tag, value, step, moment in scalars:
                    writer.add_scalar(tag, value, step, moment)
            events = next(Path(scratch).iterdir()).read_bytes()
        storage.write(self.path("tensorboard", "events.out.tfevents.sslvnet"), events)
