"""Cut samples into overlapping tiles whose predictions blend without seams."""

import itertools
import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from napari_tta.models.runtime.padding import padded_shape
from napari_tta.preprocessing import tuning


class Tiling:
    """Where the tiles of one sample lie, and with which weights their predictions are blended."""

    def __init__(self, shape: tuple[int, ...], axes: list[tuple[np.ndarray, np.ndarray]]) -> None:
        """For each axis, the tiles' starts, and how much each position within a tile counts."""
        self.shape = tuple(len(bump) for _, bump in axes)
        self.is_whole = self.shape == shape
        self._weights = [_shares(length, *axis) for length, axis in zip(shape, axes, strict=True)]

    @classmethod
    def within(cls, shape: tuple[int, ...], most_pixels: int, stride: tuple[int, ...]) -> "Tiling":
        """Tiles start at multiples of the stride, so that pooling groups the same pixels as in the whole."""
        axes = []
        for length, side, step in zip(shape, _tile_shape(shape, most_pixels, stride), stride, strict=True):
            overlap = side // tuning.TILE_OVERLAP_DIVISOR
            last, longest_hop = math.ceil((length - side) / step), max(1, (side - overlap) // step)
            # A network is least sure at a tile's edge, where it sees padding.
            bump = np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1)) ** 2.0
            axes.append((step * _spread(last, longest_hop), bump))
        return cls(shape, axes)

    @classmethod
    def of_patches(cls, shape: tuple[int, ...], patch: tuple[int, ...]) -> "Tiling":
        """nnU-Net's sliding windows: half overlapping, with Gaussian weights."""
        axes = []
        for length, side in zip(shape, map(min, shape, patch), strict=True):
            bump = np.exp(-0.5 * ((np.arange(side) - side // 2) / (side / 8)) ** 2)
            axes.append((_spread(length - side, side / 2), bump))
        return cls(shape, axes)

    def corners(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*self._weights)

    def weights(self, corner: tuple[int, ...]) -> np.ndarray:
        """For the part of a tile within the sample. At each pixel, those of all tiles sum to 1."""
        return reduce(np.multiply.outer, (axis[start] for axis, start in zip(self._weights, corner, strict=True)))


def _tile_shape(shape: tuple[int, ...], most_pixels: int, stride: tuple[int, ...]) -> tuple[int, ...]:
    """As near a square or cube as the sample allows."""
    tile = list(shape)
    while math.prod(padded_shape(tile, stride)) > most_pixels:
        shrinkable = [axis for axis, side in enumerate(tile) if side > 2 * stride[axis]]
        if not shrinkable:
            break
        axis = max(shrinkable, key=tile.__getitem__)
        tile[axis] = (tile[axis] - 1) // stride[axis] * stride[axis]
    return tuple(tile)


def _spread(last: int, longest_hop: float) -> np.ndarray:
    return np.linspace(0, last, math.ceil(last / longest_hop) + 1).round().astype(int)


def _shares(length: int, starts: np.ndarray, bump: np.ndarray) -> dict[int, np.ndarray]:
    """By the start of each tile."""
    total = np.zeros(starts[-1] + len(bump))
    for start in starts:
        total[start : start + len(bump)] += bump
    return {int(at): (bump / total[at : at + len(bump)])[: length - at].astype(np.float32) for at in starts}
