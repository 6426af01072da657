"""Flipped, turned and scaled views of a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_tta.methods import tuning
from napari_tta.methods.base import Batch
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import pixel_sum
from napari_tta.methods.settings import VIEW_SCALES
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.resampling import interpolate

# Bits 0 and 1 flip the last two axes, and bit 2 swaps them. Each prefix is as varied as it can be.
_SYMMETRIES = (0, 3, 5, 6, 1, 2, 4, 7)
_FLIPS = (0, 3, 1, 2)


@dataclass(frozen=True)
class View:
    """A random flip and a rescaling, which can be applied to maps of (images, channels, *shape) and undone."""

    scale: float
    flipped: Tensor
    """For each spatial axis, whether it is reversed; on the device, so that one captured graph serves all."""

    @classmethod
    def drawn(cls, draws: Draws, card: ModelCard, device: torch.device, scale: float | None = None) -> "View":
        scale = scale or draws.at("scale").pick(VIEW_SCALES)
        # A network with a patch size takes nothing larger.
        return cls(min(scale, 1) if card.patch else scale, draws.at("flips").uniform((card.dimensions,), device) < 0.5)

    def of(self, images: Tensor) -> Tensor:
        shape = tuple(max(1, round(self.scale * length)) for length in images.shape[2:])
        return interpolate(self._flip(images), shape)

    def undo(self, maps: Tensor, shape: tuple[int, ...]) -> Tensor:
        return self._flip(interpolate(maps, shape))

    def _flip(self, maps: Tensor) -> Tensor:
        for axis, is_flipped in enumerate(self.flipped.unbind(), start=2):
            maps = torch.where(is_flipped, maps.flip(axis), maps)
        return maps


def mean_over_symmetries(
    logits: Callable[[Tensor], Tensor],
    batch: Batch,
    count: int,
    card: ModelCard,
    plain: Tensor | None = None,
    turns: bool = True,
) -> Tensor:
    """Probabilities, from views that move no pixel off the grid. Those of the `plain` one may be at hand.

    A view counts only if it finds each class about where the plain one does, and about as surely: a network that
    tells left from right, or was never trained on flips, gives nonsense on them.
    """
    images, spacing = batch.images, batch.spacing
    may_turn = turns and not card.patch and max(spacing[-2:]) <= tuning.TURN_MAX_ANISOTROPY * min(spacing[-2:])
    plain = logits(images).softmax(dim=1) if plain is None else plain
    if count == 1:
        return plain
    most_doubt = tuning.VIEW_MAX_DOUBT_RATIO * _doubt(plain) + tuning.VIEW_DOUBT_SLACK
    total, weight = plain, torch.ones_like(plain[(0,) * plain.ndim])
    for bits in (_SYMMETRIES if may_turn else _FLIPS)[1:count]:
        flips = [axis for axis, bit in ((-2, 1), (-1, 2)) if bits & bit]
        view = images.flip(flips)
        seen = logits(view.mT if bits & 4 else view).softmax(dim=1)
        seen = (seen.mT if bits & 4 else seen).flip(flips)
        counts = (_finds_the_same(plain, seen) & ~(_doubt(seen) > most_doubt)).to(plain.dtype)
        total, weight = total.addcmul(seen, counts), weight + counts
    return total / weight


def _finds_the_same(plain: Tensor, seen: Tensor) -> Tensor:
    """Unless the view puts a class of the plain prediction somewhere else."""
    first, second = ((maps[:, 1:] > 0.5).to(maps.dtype) for maps in (plain, seen))
    volume, shared = pixel_sum(first).sum(dim=0), pixel_sum(first * second).sum(dim=0)
    is_lost = (shared < tuning.VIEW_MIN_OVERLAP * volume) & (volume > tuning.VIEW_MIN_CLASS_SHARE * volume.sum())
    return ~is_lost.any()


def _doubt(maps: Tensor) -> Tensor:
    """On their own foreground. Without any it is NaN, and so rules no view out."""
    top = maps.amax(dim=1)
    foreground = top > maps[:, 0]
    return ((1 - top) * foreground).sum() / foreground.sum()
