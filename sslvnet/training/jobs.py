"""The settings of the three training jobs."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from sslvnet.model.architecture import ARCHITECTURES, Architecture, Preset
from sslvnet.system.options import DATASET_HELP, option
from sslvnet.training.recipe import RECIPES, Recipe


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    out: str = option("The run's folder or URL. The same command resumes it.")
    preset: Preset = option("The network and its recipe.", "small")
    workers: int = option("Training processes: one a GPU, or CPU workers without GPUs.", 1, ge=1)
    epochs: int | None = option("Passes over the data, instead of the preset's.", None, ge=1)
    limit: int | None = option("Use only about this many images, chosen at random.", None, ge=8)
    recipe: Recipe | None = option("Changes to the preset's recipe.", None)
    architecture: Architecture | None = option("Changes to the preset's network.", None)

    def full_recipe(self) -> Recipe:
        recipe = self.recipe or RECIPES[self.preset]
        name = "ssl_epochs" if isinstance(self, PretrainJob) else "epochs"
        changes: dict[str, Any] = {name: self.epochs} if self.epochs else {}
        return replace(recipe, **changes)

    def full_architecture(self) -> Architecture:
        return self.architecture or ARCHITECTURES[self.preset]

    def settings(self) -> dict[str, Any]:
        """What decides the result, so what must match for a run to resume."""
        recipe = asdict(self.full_recipe())
        del recipe["checkpoint_seconds"]
        return {"job": type(self).__name__, **asdict(self.full_architecture()), **recipe}


@dataclass(frozen=True, kw_only=True)
class PretrainJob(TrainingJob):
    """Pretrain the backbones on unlabelled photographs."""

    images: str = option("A folder or URL of photographs.", positional=True)
    hold_out: str | None = option("Leave out this dataset's validation and test patients.", None)


@dataclass(frozen=True, kw_only=True)
class FinetuneJob(TrainingJob):
    """Train on labelled photographs and write OUT/model."""

    dataset: str = option(DATASET_HELP, positional=True)
    init: str | None = option("Start from a pretraining run, a bundle, or 'bundled'.", None)


@dataclass(frozen=True, kw_only=True)
class AblateJob(TrainingJob):
    """Run the paper's baselines and ablations, and write its Tables 3, 4 and 5."""

    dataset: str = option(DATASET_HELP, positional=True)
    init: str | None = option("Use this pretraining run, instead of making one.", None)
