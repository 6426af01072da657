"""The shapes that a network can take."""

import math
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.nn import functional


def padded_shape(shape: Sequence[int], stride: tuple[int, ...], fewest: int = 1) -> tuple[int, ...]:
    """Multiples of the stride, with `fewest` pixels along each axis of the bottleneck; norms need two in its plane."""
    least = [fewest] * (len(shape) - 2) + [max(fewest, 2)] * 2
    return tuple(step * max(math.ceil(n / step), count) for n, step, count in zip(shape, stride, least, strict=True))


def pad_far_edges(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Pad (batch, channels, *shape) to that shape, by repeating the last pixel along each axis."""
    missing = [side - length for side, length in zip(shape, images.shape[2:], strict=True)]
    if not any(missing):
        return images
    return functional.pad(images, [amount for far in reversed(missing) for amount in (0, far)], mode="replicate")


@torch.no_grad()
def fewest_pixels(network: nn.Module, probe: Tensor, stride: tuple[int, ...]) -> int:
    """The shortest side of the bottleneck with which the network runs: reflected padding and wide pools need more."""
    most = max(1, min(side // step for side, step in zip(probe.shape[2:], stride, strict=True)))
    for count in range(1, most):
        with suppress(Exception):
            network(probe[:, :, *map(slice, padded_shape([1] * len(stride), stride, count))].contiguous())
            return count
    return most
