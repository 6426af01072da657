"""Ways to train."""

from dataclasses import dataclass
from typing import Literal

from napari_tta.models.card import Normalization

RecipeName = Literal["topotta", "tegda", "strong"]


@dataclass(frozen=True)
class TrainingConfig:
    """A recipe: which network is trained, on what input, for how long and with which loss."""

    architectures: dict[int, str]
    """By the network's dimensions."""
    normalize: Normalization
    epochs: int
    learning_rate: float
    batch_sizes: dict[int, int]
    cross_entropy_weight: float
    """Beside a Dice loss of weight 1."""
    strong_augmentation: bool = False
    anneal: bool = False


_BASIC_UNETS = {2: "basic_unet", 3: "basic_unet"}

RECIPES: dict[RecipeName, TrainingConfig] = {
    # TopoTTA's supplement, B.5.
    "topotta": TrainingConfig(_BASIC_UNETS, "dtype", 100, 5e-4, {2: 4, 3: 2}, cross_entropy_weight=1),
    # TEGDA's section 3, which gives no batch size or augmentation for training: those are ours.
    "tegda": TrainingConfig(
        {2: "tegda_unet2d", 3: "tegda_unet3d"}, "minmax", 200, 1e-3, {2: 10, 3: 2}, cross_entropy_weight=0
    ),
    "strong": TrainingConfig(
        _BASIC_UNETS,
        "percentile",
        200,
        2e-3,
        {2: 4, 3: 2},
        cross_entropy_weight=1,
        strong_augmentation=True,
        anneal=True,
    ),
}
