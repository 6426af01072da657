"""The part of a batch that the student learns from."""

from dataclasses import dataclass

import torch
from torch import Tensor

from napari_tta.methods import tuning
from napari_tta.methods.draws import Draws
from napari_tta.methods.filters import local_maximum

_STRIDE = 16  # Networks pad their input to a multiple of about twice this.


@dataclass(frozen=True)
class Crop:
    """A random stretch from each half of every long axis, joined into one smaller image.

    Unlike a single window, it has about as much background as the whole image, and so gives the norm layers about
    the same statistics.
    """

    whole_shape: tuple[int, ...]
    kept: dict[int, Tensor]
    """The positions that are kept, by each cropped axis of maps of (images, channels, *shape)."""

    @classmethod
    def drawn(cls, draws: Draws, images: Tensor, share: float) -> "Crop":
        """It keeps `share` of each axis."""
        kept = {}
        for axis, length in enumerate(images.shape[2:], start=2):
            half = length // 2
            stretch = max(tuning.CROP_MIN_STRETCH, _STRIDE * round(share * half / _STRIDE))
            if share < 1 and stretch < half:
                starts = (draws.at(axis).uniform((2,), images.device) * (half - stretch + 1)).long()
                starts = starts + half * torch.arange(2, device=images.device)
                kept[axis] = (starts[:, None] + torch.arange(stretch, device=images.device)).flatten()
        return cls(tuple(images.shape[2:]), kept)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.kept.get(axis, range(side))) for axis, side in enumerate(self.whole_shape, start=2))

    def only_inside(self, lots: Tensor, window: tuple[int, ...]) -> Tensor:
        """Lots of (images, *shape), with −1 where a window around the pixel would reach out of the crop."""
        for axis, positions in self.kept.items():
            outside = lots.new_ones(1, 1, self.whole_shape[axis - 2]).index_fill_(2, positions, 0)
            near = local_maximum(outside, window[axis - 2] | 1) > 0
            lots = lots.masked_fill(near.view(-1, *[1] * (lots.ndim - axis)), -1)
        return lots

    def of(self, maps: Tensor) -> Tensor:
        for axis, positions in self.kept.items():
            maps = maps.index_select(axis, positions)
        return maps

    def undo(self, maps: Tensor) -> Tensor:
        """Back in their places, with zeros between."""
        for axis, positions in self.kept.items():
            whole = maps.new_zeros(*maps.shape[:axis], self.whole_shape[axis - 2], *maps.shape[axis + 1 :])
            maps = whole.index_add_(axis, positions, maps)
        return maps
