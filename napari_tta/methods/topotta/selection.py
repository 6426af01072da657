"""Pick pixels from flattened maps, with a gradient that is mostly picked too: torch adds it up on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

Picks = tuple[Tensor, Tensor]
"""Indices, and the places that are then set to zero."""


class Selection:
    """A fixed list of pixels to pick from maps of (images, `count`, channels). The index −1 gives zeros."""

    def __init__(self, indices: np.ndarray, count: int, device: torch.device) -> None:
        self._indices, self._count, self._device = indices, count, device
        self._forward = self._picks(indices)

    @cached_property
    def _backward(self) -> tuple[Picks, Tensor, Tensor]:
        """One place that reads each pixel; and the other places, with the pixels that they read."""
        indices = self._indices
        places = np.flatnonzero(indices >= 0).astype(indices.dtype)
        reader = np.full(self._count, -1, indices.dtype)
        reader[indices[places]] = places
        repeats = places[reader[indices[places]] != places]
        return self._picks(reader), self._on_device(repeats), self._on_device(indices[repeats])

    def _picks(self, indices: np.ndarray) -> Picks:
        return self._on_device(indices.clip(0)), self._on_device(np.flatnonzero(indices < 0))

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def of(self, pixels: Tensor) -> Tensor:
        return _Select.apply(pixels, self)

    @contextmanager
    def not_kept(self, selected: Tensor, pixels: Tensor) -> Iterator[None]:
        """What is computed within does not keep `selected` for its backward pass, which selects again instead."""
        address, source = selected.data_ptr(), pixels.detach()

        def pack(saved: Tensor) -> Any:
            return (saved.shape, saved.stride()) if saved.data_ptr() == address else saved

        def unpack(packed: Any) -> Tensor:
            return packed if isinstance(packed, Tensor) else self.of(source).as_strided(*packed)

        with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
            yield


class _Select(torch.autograd.Function):
    """The autograd function that applies a `Selection`."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, selection: Selection) -> Tensor:
        ctx.selection = selection
        return _pick(pixels, *selection._forward)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        (gradient,), (picks, repeats, repeated) = gradients, ctx.selection._backward
        return _pick(gradient, *picks).index_add_(1, repeated, gradient.index_select(1, repeats)), None


def _pick(pixels: Tensor, indices: Tensor, zeros: Tensor) -> Tensor:
    picked = pixels.new_empty(len(pixels), len(indices), pixels.shape[2])
    for image, out in zip(pixels.contiguous(), picked, strict=True):
        torch.index_select(image, 0, indices, out=out)  # Only along the first axis does it use every thread.
    return picked.index_fill_(1, zeros, 0)
