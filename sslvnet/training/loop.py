"""The training loop, for pretraining and fine-tuning, on one process or many."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from timm.utils import ModelEmaV3
from torch import Tensor, nn

from sslvnet.errors import UserError
from sslvnet.system.allocator import keep_freed_memory
from sslvnet.system.hardware import default_device, half_precision
from sslvnet.training import workers
from sslvnet.training.batch_norm import synchronise
from sslvnet.training.recipe import Recipe
from sslvnet.training.run_folder import RunFolder
from sslvnet.training.steps import Batch, Sample, Steps

Validator = Callable[[Any], dict[str, float]]
_LOG_STEPS = 10


@dataclass
class Progress:
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    """One entry an epoch."""
    scalars: list[tuple[str, float, int, float]] = field(default_factory=list)
    epoch_loss: float = 0.0
    best_epoch: int = 0


class Trainer:
    """Optimises `objective(batch, size)`, which returns this worker's part of each mean loss.

    A step's images and their augmentation depend only on the seed and the step. The number of
    workers therefore changes no gradient, and a resumed run continues exactly.
    """

    def __init__(
        self,
        objective: nn.Module,
        sample: Sample,
        rows: np.ndarray,
        recipe: Recipe,
        epochs: int,
        weights: np.ndarray | None = None,
    ) -> None:
        keep_freed_memory()
        self.recipe, self.epochs = recipe, epochs
        weights = np.ones(len(rows)) if weights is None else weights
        self.batch_size = min(recipe.batch_size, int(weights.sum()))
        if self.batch_size < max(workers.count(), 2):
            raise UserError(f"A batch of {self.batch_size} is too small for the workers.")
        self.steps = Steps(
            sample, rows, weights, self.batch_size, recipe.seed, workers.rank(), workers.count()
        )
        self.epoch_steps = self.steps.per_epoch
        self.device = default_device()
        self.half = half_precision(self.device) if recipe.mixed_precision else None
        self.objective = objective.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema = None
        if span := recipe.average_epochs * self.epoch_steps:
            # Early on, the average spans the last fifth of the steps.
            self.ema = ModelEmaV3(
                objective, 1 - 1 / max(span, 1), use_warmup=True, warmup_gamma=5, warmup_power=1
            )
        self.averaged = self.ema.module if self.ema else objective
        self.parallel: nn.Module = objective
        if workers.count() > 1:
            synchronise(objective)
            self.parallel = nn.parallel.DistributedDataParallel(objective, broadcast_buffers=False)
        self.optimiser = torch.optim.AdamW(_parameter_groups(objective, recipe), fused=True)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.half == torch.float16)
        self.progress = Progress()
        self.best: dict[str, Tensor] = {}

    def fit(self, run: RunFolder, validate: Validator | None = None) -> Progress:
        """Train to the end, resuming if `run` has a checkpoint. Leaves the best weights loaded."""
        self._restore(run)
        batches = self.batches()
        while not self._finished():
            left = self.epoch_steps - self.progress.step % self.epoch_steps
            self._train_epoch(run, islice(batches, left))
            self._end_epoch(validate)
            self._save(run)
        self.objective.load_state_dict(self.best, strict=False)
        return self.progress

    def backward(self, batch: Batch) -> Batch:
        """Fill the gradients for one global batch. Returns this worker's part of each loss."""
        self.optimiser.zero_grad()
        with self.autocast():
            losses = self.parallel(batch, self.batch_size)
        # DistributedDataParallel averages over workers, and the parts must add up.
        self.scaler.scale(torch.stack([*losses.values()]).sum() * workers.count()).backward()
        return {name: loss.detach() for name, loss in losses.items()}

    def batches(self) -> Iterator[Batch]:
        """This worker's share of the steps that are left."""
        spare = torch.get_num_threads() - 1 if self.device.type == "cuda" else 0
        loaders = spare if self.recipe.loaders is None else self.recipe.loaders
        steps = range(self.progress.step, self.epochs * self.epoch_steps)
        return self.steps.load(steps, self.device, loaders)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.half, enabled=self.half is not None)

    def _train_epoch(self, run: RunFolder, batches: Iterator[Batch]) -> None:
        _set_training(self.objective, self.device)
        saved = time.monotonic()
        recent: list[Batch] = []
        for batch in batches:
            recent.append(self.backward(batch))
            self._update()
            epoch_ends = self.progress.step % self.epoch_steps == 0
            if len(recent) == _LOG_STEPS or epoch_ends:
                self._log(run, recent)
                recent = []
                due = time.monotonic() - saved >= self.recipe.checkpoint_seconds
                # Every worker reports each checkpoint, so one clock decides.
                if workers.gather(due)[0] and not epoch_ends:
                    self._save(run)
                    saved = time.monotonic()

    def _update(self) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * self._rate_share()
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(self.objective.parameters(), 5.0, foreach=True)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.progress.step += 1
        if self.ema:
            self.ema.update(self.objective, self.progress.step)

    def _rate_share(self) -> float:
        if self.recipe.schedule == "constant":
            return 1.0
        done = (self.progress.step + 0.5) / (self.epochs * self.epoch_steps)
        return min(done / 0.05, 0.51 + 0.49 * math.cos(math.pi * done))

    def _log(self, run: RunFolder, recent: list[Batch]) -> None:
        progress = self.progress
        parts = workers.gather({name: float(sum(r[name] for r in recent)) for name in recent[0]})
        losses = {name: sum(part[name] for part in parts) / len(recent) for name in recent[0]}
        loss = sum(losses.values())
        if not math.isfinite(loss):
            raise UserError(f"The loss is {loss} at step {progress.step}. Lower the learning rate.")
        progress.epoch_loss += loss * len(recent) / self.epoch_steps
        progress.scalars += [
            (f"loss/{n}", v, progress.step, time.time()) for n, v in losses.items()
        ]
        if workers.rank() == 0:
            run.show_progress(progress.step, self.epochs * self.epoch_steps, loss)

    def _end_epoch(self, validate: Validator | None) -> None:
        progress = self.progress
        figures = {"train_loss": progress.epoch_loss}
        if validate:
            figures |= validate(self.averaged)
        progress.history.append(figures)
        progress.epoch_loss = 0.0
        progress.scalars += [
            (f"epoch/{n}", v, progress.step, time.time()) for n, v in figures.items()
        ]
        monitor = self.recipe.monitor
        best = progress.history[progress.best_epoch - 1].get(monitor, 0.0)
        # Ties, undefined scores and `last` keep the later epoch.
        if not figures.get(monitor, 0.0) < best:
            progress.best_epoch = len(progress.history)
            self.best = {
                name: value.cpu().clone() for name, value in _learned(self.averaged).items()
            }

    def _finished(self) -> bool:
        done = len(self.progress.history)
        return done >= self.epochs or done - self.progress.best_epoch >= self.recipe.patience

    def _save(self, run: RunFolder) -> None:
        if workers.rank() == 0:
            run.save_checkpoint(
                {
                    "objective": _learned(self.objective),
                    "averaged": _learned(self.averaged),
                    "optimiser": self.optimiser.state_dict(),
                    "scaler": self.scaler.state_dict(),
                    "progress": asdict(self.progress),
                    "best": self.best,
                }
            )
            run.write_json("history.json", self.progress.history)
            run.write_tensorboard(self.progress.scalars)
        latest = {tag: value for tag, value, *_ in self.progress.scalars}
        run.announce({"step": self.progress.step, "epochs": len(self.progress.history)} | latest)

    def _restore(self, run: RunFolder) -> None:
        if state := run.load_checkpoint():
            self.objective.load_state_dict(state["objective"], strict=False)
            self.averaged.load_state_dict(state["averaged"], strict=False)
            self.optimiser.load_state_dict(state["optimiser"])
            if state["scaler"]:
                self.scaler.load_state_dict(state["scaler"])
            self.progress, self.best = Progress(**state["progress"]), state["best"]
        workers.wait_for_all()


def _learned(module: nn.Module) -> dict[str, Tensor]:
    """The state without frozen weights, which a resumed run loads as the first one did."""
    frozen = {name for name, p in module.named_parameters() if not p.requires_grad}
    return {name: value for name, value in module.state_dict().items() if name not in frozen}


def _parameter_groups(objective: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            scale = recipe.vit_rate_scale if "backbones.vit" in name else 1.0
            rate = recipe.learning_rate * (scale if "backbones" in name else recipe.head_rate_scale)
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((rate, decay), []).append(parameter)
    return [
        {"params": p, "peak": rate, "weight_decay": decay} for (rate, decay), p in groups.items()
    ]


def _set_training(objective: nn.Module, device: torch.device) -> None:
    """Frozen layers keep their batch-norm statistics too."""
    objective.train()
    for module in objective.modules():
        own = list(module.parameters(recurse=False))
        if own and not any(parameter.requires_grad for parameter in own):
            module.training = False
        # On a CPU, plain matrix products beat the fused attention kernel at these lengths.
        if hasattr(module, "fused_attn"):
            module.fused_attn = device.type != "cpu"  # type: ignore[assignment]
