"""The settings of the three training jobs."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from sslvnet.datasets.columns import COLUMNS
from sslvnet.model.architecture import ARCHITECTURES, Architecture, Preset
from sslvnet.model.outputs import LABELS, check_names, kind_of
from sslvnet.system.options import DATASET_HELP, option
from sslvnet.training.recipe import RECIPES, Recipe


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    out: str = option("The run's folder or URL. The same command resumes it.")
    preset: Preset = option("The network and its recipe.", "small")
    workers: int = option("Training processes: one a GPU, or CPU workers without GPUs.", 1, ge=1)
    device: Literal["auto", "cpu", "gpu"] = option("`auto` takes GPUs if there are any.", "auto")
    wait: float = option("Fail after this many seconds without the workers.", 1200.0, gt=0)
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
        del recipe["checkpoint_seconds"], recipe["loaders"]
        return {"job": type(self).__name__, **asdict(self.full_architecture()), **recipe}


@dataclass(frozen=True, kw_only=True)
class PretrainJob(TrainingJob):
    """Pretrain the backbones on unlabelled photographs."""

    images: str = option("A folder or URL of photographs.", positional=True)
    hold_out: str | None = option("Leave out this dataset's validation and test patients.", None)


@dataclass(frozen=True, kw_only=True)
class Collection:
    dataset: str = option(DATASET_HELP)
    weight: float = option(
        "How often each image is drawn in an epoch, on average.", 1.0, gt=0, le=100
    )


@dataclass(frozen=True, kw_only=True)
class FinetuneJob(TrainingJob):
    """Train on labelled photographs and write OUT/model."""

    dataset: str = option(DATASET_HELP, positional=True)
    init: str | None = option("Start from a pretraining run, a bundle, or 'bundled'.", None)
    collections: tuple[Collection, ...] = option(
        "A further dataset, for training alone, as DATASET or DATASET=WEIGHT.",
        (),
        flag="--collection",
    )
    teachers: tuple[str, ...] = option(
        "A model whose answers are learned too.", (), flag="--teacher"
    )
    extra_labels: tuple[str, ...] = option(
        "A column to learn as a disease beyond the seven.", (), flag="--extra-label"
    )
    keep_split: str | None = option("Keep the split of this earlier run's patients.", None)

    def __post_init__(self) -> None:
        for label in self.extra_labels:
            if kind_of(label) != "label" or any(label in names for names in COLUMNS.values()):
                raise ValueError(f"'{label}' already means something else, so cannot be a label")
        check_names(LABELS + self.extra_labels)


@dataclass(frozen=True, kw_only=True)
class AblateJob(TrainingJob):
    """Run the paper's baselines and ablations, and write its Tables 3, 4 and 5."""

    dataset: str = option(DATASET_HELP, positional=True)
    init: str | None = option("Use this pretraining run, instead of making one.", None)
