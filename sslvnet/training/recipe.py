"""How a network is trained. The defaults are the paper's Table 2."""

from dataclasses import dataclass
from typing import Literal

from sslvnet.model.architecture import Preset
from sslvnet.model.outputs import Kind
from sslvnet.system.options import option


@dataclass(frozen=True, kw_only=True)
class Recipe:
    epochs: int = option("Most passes of fine-tuning.", 20, ge=1)
    ssl_epochs: int = option("Passes of pretraining.", 5, ge=1)
    batch_size: int = option("Images a step, over all workers together.", 16, ge=2)
    learning_rate: float = option("AdamW's peak rate.", 1e-4, gt=0)
    vit_rate_scale: float = option("The ViT's rate, as a share of learning_rate.", 1.0, gt=0)
    head_rate_scale: float = option("The same for the layers after the backbones.", 1.0, gt=0)
    weight_decay: float = option("AdamW's decay, on weight matrices.", 0.01, ge=0)
    schedule: Literal["constant", "cosine"] = option("Cosine has a short warm-up.", "constant")
    average_epochs: float = option("Average the weights over about this many epochs.", 0.0, ge=0)
    init_share: float = option(
        "Finally move the weights this share of the way back to init's.", 0.0, ge=0, lt=1
    )
    mixed_precision: bool = option("Compute in 16 bits where the device has them.", True)
    frozen_cnn_stages: int = option("Leave the CNN's stem and first stages as they are.", 0, ge=0)
    frozen_vit_blocks: int = option("Leave the ViT's embedding and first blocks.", 0, ge=0)
    frozen_backbones: bool = option("Train only the head, on features computed once.", False)
    linear_probe: bool = option("Train only the outputs' own weights, on such features.", False)
    probe_below: int = option(
        "With fewer training images, a run that must keep a disease from init is a linear probe.",
        2000,
        ge=0,
    )
    pretrained: bool = option("Start from the backbones' published weights.", True)
    augment: bool = option("Vary geometry, colour and sharpness.", True)
    strong_epochs: int | None = option(
        "Then vary colour and noise less than half as much.", None, ge=0
    )
    crisp_share: float = option("Share of views that get a sharper camera's look.", 0.0, ge=0, le=1)
    class_weight_power: float = option("Weigh positives by (neg / pos) to this power.", 1.0, ge=0)
    part_weight: float = option(
        "Share of the loss on each part's own vote. At 1, each backbone learns alone.",
        0.0,
        ge=0,
        le=1,
    )
    grade_weight: float = option(
        "Each grade's weight against a label's. At 0, no grade.", 0.0, ge=0
    )
    eye_weight: float = option("The same for the eye's side.", 0.0, ge=0)
    consistency_weight: float = option("Weight of agreeing with a re-saved copy.", 0.0, ge=0)
    distil_weight: float = option("Weight of agreeing with the teachers.", 1.0, gt=0)
    distil_temperature: float = option("Softens the answers that are compared.", 2.0, gt=0)
    mirror_teachers: bool = option("Teachers also answer for each image's mirror image.", True)
    monitor: Literal["macro_f1", "macro_auc", "last"] = option(
        "Picks the epoch to keep.", "macro_f1"
    )
    patience: int = option("Stop after this many epochs without a gain.", 5, ge=1)
    joint_weight: float = option("Weight of the SSL loss during fine-tuning (Eq. 11).", 0.0, ge=0)
    ssl_backbones: Literal["cnn", "both"] = option("Which backbones SSL trains.", "cnn")
    temperature: float = option("NT-Xent's temperature.", 0.2, gt=0)
    simclr_weight: float = option("Weight of the contrastive loss.", 1.0, ge=0)
    rotation_weight: float = option("Weight of rotation prediction.", 0.25, ge=0)
    jigsaw_weight: float = option("Weight of the jigsaw puzzle.", 0.25, ge=0)
    reconstruction_weight: float = option("Weight of masked-patch reconstruction.", 0.25, ge=0)
    validation_share: float = option("Share of patients for validation.", 0.15, gt=0, lt=0.5)
    test_share: float = option("Share of patients for testing.", 0.15, ge=0, lt=0.5)
    seed: int = option("Seeds the split, the weights and the augmentation.", 42, ge=0)
    compact_weights: bool = option("Store the bundle in 8 and 16 bits, a third the size.", False)
    checkpoint_seconds: float = option("Save at least this often.", 120.0, ge=0)
    loaders: int | None = option(
        "Processes that make each worker's batches. Default: its spare cores on a GPU, else 0.",
        None,
        ge=0,
    )

    def importance(self, kind: Kind) -> float:
        return {"label": 1.0, "grade": self.grade_weight, "eye": self.eye_weight}[kind]

    @property
    def shares(self) -> tuple[float, float, float]:
        return 1 - self.validation_share - self.test_share, self.validation_share, self.test_share


RECIPES: dict[Preset, Recipe] = {
    "paper": Recipe(),
    "small": Recipe(
        epochs=14,
        batch_size=32,
        learning_rate=3.5e-4,
        vit_rate_scale=0.15,
        head_rate_scale=3.0,
        weight_decay=0.05,
        schedule="cosine",
        average_epochs=1.5,
        frozen_cnn_stages=2,
        frozen_vit_blocks=3,
        strong_epochs=7,
        class_weight_power=0.5,
        part_weight=1.0,
        crisp_share=0.15,
        grade_weight=0.7,
        eye_weight=0.5,
        consistency_weight=20.0,
        monitor="macro_auc",
        patience=3,
        test_share=0.1,
        compact_weights=True,
    ),
    "tiny": Recipe(
        epochs=2,
        ssl_epochs=1,
        batch_size=8,
        learning_rate=2e-3,
        pretrained=False,
        grade_weight=1.0,
        eye_weight=1.0,
    ),
}
