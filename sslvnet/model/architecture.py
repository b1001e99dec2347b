"""The shape of a network, and the three presets."""

from dataclasses import dataclass
from typing import Literal

Preset = Literal["paper", "small", "tiny"]

GRID = 7
LESION_NODES = 8
MC_SAMPLES = 20


@dataclass(frozen=True, kw_only=True)
class Architecture:
    cnn: str | None
    """A timm name, or None to ablate the branch."""
    vit: str | None
    image_size: int
    """The side of the cropped retina, which the CNN sees whole."""
    vit_size: int
    vit_depth: int | None = None
    """Keep only this many of the ViT's blocks."""
    local_contrast: bool = False
    """Even out exposure and amplify detail before the CNN."""
    spot_counter: bool = False
    """Count red spots on the CNN's map, and add the count to every vote."""
    width: int = 192
    heads: int = 4
    dropout: float = 0.2
    lesion_attention: bool = True
    lesion_graph: bool = True
    transformer: bool = True

    def __post_init__(self) -> None:
        if not (self.cnn or self.vit):
            raise ValueError("the network needs at least one backbone")
        if self.image_size < 224 or self.image_size % 32:
            raise ValueError("image_size must be a multiple of 32, from 224")
        if self.heads < 1 or self.width % (2 * self.heads) or not 0 <= self.dropout < 1:
            raise ValueError("width must be a multiple of twice heads, and dropout under 1")


ARCHITECTURES: dict[Preset, Architecture] = {
    "paper": Architecture(
        cnn="efficientnet_b4.ra2_in1k",
        vit="vit_base_patch16_224.augreg2_in21k_ft_in1k",
        image_size=224,
        vit_size=224,
    ),
    "small": Architecture(
        cnn="tf_efficientnetv2_b0.in1k",
        vit="vit_small_patch14_dinov2.lvd142m",
        image_size=448,
        vit_size=196,
        vit_depth=6,
        local_contrast=True,
        spot_counter=True,
        width=128,
    ),
    "tiny": Architecture(
        cnn="test_efficientnet_gn",
        vit="test_vit",
        image_size=224,
        vit_size=112,
        vit_depth=1,
        width=32,
        heads=2,
    ),
}
