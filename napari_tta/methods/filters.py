"""Square and cubic filters on maps of (images, channels, *shape). Beyond the edge they see zeros."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional


def local_maximum(maps: Tensor, side: int) -> Tensor:
    return _combined(maps, side, torch.maximum)


def local_mean(maps: Tensor, side: int) -> Tensor:
    return _combined(maps, side, torch.add) / side ** (maps.ndim - 2)


def _combined(maps: Tensor, side: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """One axis after another, which takes a fraction of the time of torch's pooling. The side is odd."""
    padded = functional.pad(maps, [side // 2] * 2 * (maps.ndim - 2))
    for axis, length in enumerate(maps.shape[2:], start=2):
        padded = reduce(combine, [padded.narrow(axis, start, length) for start in range(side)])
    return padded
