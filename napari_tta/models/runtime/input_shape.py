"""Find input shapes that an unknown network takes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.models.card import ModelCard

_PROBE_SIDE = {2: 256, 3: 64}
_USUAL_SIDES = {2: (224, 512, 384, 128, 96, 64, 32, 48, 160, 192, 320, 352, 448), 3: (96, 128, 32, 48, 80, 112, 160)}
_SIZE_ATTRIBUTES = ("img_size", "image_size", "input_size")


def noise_image(channels: int, shape: Sequence[int]) -> Tensor:
    """(1, channels, *shape), always the same."""
    return torch.rand(1, channels, *shape, generator=torch.Generator().manual_seed(0))


def probe_shapes(network: nn.Module, card: ModelCard) -> Iterator[tuple[int, ...]]:
    """The shapes to try, in order: one that most networks take, those that the modules state, and the usual ones."""
    if card.patch:
        yield card.patch
        return
    yield (_PROBE_SIDE[card.dimensions],) * card.dimensions
    yield from dict.fromkeys(shape for layer in network.modules() for shape in _stated_shapes(layer, card.dimensions))
    yield from ((side,) * card.dimensions for side in _USUAL_SIDES[card.dimensions])


def _stated_shapes(layer: Any, dimensions: int) -> Iterator[tuple[int, ...]]:
    sizes = [getattr(layer, name, None) for name in _SIZE_ATTRIBUTES]
    with suppress(AttributeError, TypeError, ValueError):  # MONAI's UNETR keeps only these.
        sizes.append([count * side for count, side in zip(layer.feat_size, layer.patch_size, strict=True)])
    for size in sizes:
        shape = [size] * dimensions if isinstance(size, int) else size
        if isinstance(shape, list | tuple) and len(shape) == dimensions:
            yield tuple(shape)
