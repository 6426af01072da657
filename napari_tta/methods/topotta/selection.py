"""Pick pixels from flattened maps, with a gradient that is mostly picked too: torch adds it up on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Selection:
    """Of pixels from maps of shape (images, `count`, channels). The index −1 gives zeros."""

    def __init__(self, indices: np.ndarray, count: int, device: torch.device) -> None:
        indices, places = indices.astype(np.int64), np.flatnonzero(indices >= 0)
        reader = np.full(count, -1)
        reader[indices[places]] = places
        repeats = places[reader[indices[places]] != places]

        def on_device(*arrays: np.ndarray) -> list[Tensor]:
            return [torch.from_numpy(array).to(device) for array in arrays]

        self._forward, self._backward = (on_device(one.clip(0), np.flatnonzero(one < 0)) for one in (indices, reader))
        self._repeats, self._repeated = on_device(repeats, indices[repeats])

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
    @staticmethod
    def forward(ctx: Any, pixels: Tensor, selection: Selection) -> Tensor:
        ctx.selection = selection
        return _pick(pixels, *selection._forward)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        (gradient,), selection = gradients, ctx.selection
        again = gradient.index_select(1, selection._repeats)
        return _pick(gradient, *selection._backward).index_add_(1, selection._repeated, again), None


def _pick(pixels: Tensor, indices: Tensor, zeros: Tensor) -> Tensor:
    picked = pixels.new_empty(len(pixels), len(indices), pixels.shape[2])
    for image, out in zip(pixels.contiguous(), picked, strict=True):
        torch.index_select(image, 0, indices, out=out)  # Only along the first axis does it use every thread.
    return picked.index_fill_(1, zeros, 0)
