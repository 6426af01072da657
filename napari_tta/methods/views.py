"""Flipped and scaled views of a batch."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from napari_tta.methods.settings import VIEW_SCALES
from napari_tta.models.card import ModelCard
from napari_tta.models.resampling import interpolate


@dataclass(frozen=True)
class View:
    scale: float
    flipped: tuple[int, ...]
    """The tensor axes that are reversed."""

    @classmethod
    def random(cls, generator: np.random.Generator, card: ModelCard, scale: float | None = None) -> "View":
        flipped = tuple(axis + 2 for axis in range(card.dimensions) if generator.random() < 0.5)
        scale = scale or float(generator.choice(VIEW_SCALES))
        return cls(min(scale, 1) if card.patch else scale, flipped)  # Such a network takes nothing larger.

    def of(self, images: Tensor) -> Tensor:
        shape = tuple(max(1, round(self.scale * length)) for length in images.shape[2:])
        return interpolate(images.flip(self.flipped), shape)

    def undo(self, maps: Tensor, shape: tuple[int, ...]) -> Tensor:
        return interpolate(maps, shape).flip(self.flipped)
