"""Cut samples into overlapping tiles whose predictions blend without seams."""

import itertools
import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

_OVERLAP_SHARE = 6


class Tiling:
    """Tiles start at multiples of the network's stride, so that pooling groups the same pixels as in the whole."""

    def __init__(self, shape: tuple[int, ...], most_pixels: int, stride: tuple[int, ...]) -> None:
        self.shape = _tile_shape(shape, most_pixels, stride)
        self.is_whole = self.shape == shape
        self._weights = [_axis_weights(*values) for values in zip(shape, self.shape, stride, strict=True)]

    def corners(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*self._weights)

    def weights(self, corner: tuple[int, ...]) -> np.ndarray:
        """For the part of a tile within the sample. At each pixel, those of all tiles sum to 1."""
        return reduce(np.multiply.outer, (axis[start] for axis, start in zip(self._weights, corner, strict=True)))


def _tile_shape(shape: tuple[int, ...], most_pixels: int, stride: tuple[int, ...]) -> tuple[int, ...]:
    """As near a square or cube as the sample allows."""
    tile = list(shape)
    while math.prod(tile) > most_pixels:
        shrinkable = [axis for axis, side in enumerate(tile) if side > 2 * stride[axis]]
        if not shrinkable:
            break
        axis = max(shrinkable, key=tile.__getitem__)
        tile[axis] = (tile[axis] - 1) // stride[axis] * stride[axis]
    return tuple(tile)


def _axis_weights(length: int, side: int, stride: int) -> dict[int, np.ndarray]:
    """By the start of each tile."""
    if side >= length:
        return {0: np.ones(length, np.float32)}
    last = math.ceil((length - side) / stride)
    longest_hop = max(1, (side - side // _OVERLAP_SHARE) // stride)
    starts = stride * np.linspace(0, last, math.ceil(last / longest_hop) + 1).round().astype(int)
    # A network is least sure at a tile's edge, where it sees padding.
    bump = np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1)) ** 2.0
    total = np.zeros(starts[-1] + side)
    for start in starts:
        total[start : start + side] += bump
    return {int(start): (bump / total[start : start + side])[: length - start].astype(np.float32) for start in starts}
