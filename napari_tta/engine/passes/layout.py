"""Which parts of an image go through the network together."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from napari_tta.engine import tuning
from napari_tta.models.runtime.network import Network
from napari_tta.models.runtime.padding import pad_far_edges
from napari_tta.preprocessing.grid import Extent
from napari_tta.preprocessing.tiles import Tiling
from napari_tta.preprocessing.tuning import LARGE_IMAGE_PASSES, REFERENCE_MIN_TILES, REFERENCE_SIDE, TILES_PER_BATCH


@dataclass(frozen=True)
class Window:
    """A whole sample, or a tile of one."""

    sample: int
    corner: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def box(self) -> tuple[slice, ...]:
        return tuple(slice(start, start + side) for start, side in zip(self.corner, self.shape, strict=True))

    def of(self, samples: Tensor) -> Tensor:
        """A view, (channels, *shape), which is shorter where the window overhangs."""
        return samples[self.sample][(slice(None), *self.box)]

    def cut(self, samples: Tensor) -> Tensor:
        return pad_far_edges(self.of(samples)[None], self.shape)[0]

    def extent(self, lengths: tuple[int, ...], within: Extent | None) -> Extent:
        """In the whole image, of which the samples may be a region."""
        axes = zip(self.box, lengths, within or [(0.0, 1.0)] * len(lengths), strict=True)
        return tuple((a + (b - a) * part.start / n, a + (b - a) * min(1, part.stop / n)) for part, n, (a, b) in axes)


class Layout:
    """Batches of consecutive slices where a pass can take them, and of tiles where it cannot.

    Windows without any contrast are left out: they hold nothing, and would only upset statistics and weights.
    """

    def __init__(self, samples: Tensor, network: Network, tile: int, batch_size: int) -> None:
        self._samples, self._stride, self._patch = samples, network.anatomy.stride, network.card.patch
        self._padded_shape = network.anatomy.padded_shape
        shape, dimensions = tuple(samples.shape[2:]), network.card.dimensions
        pixels = tile**dimensions
        if len(samples) * math.prod(shape) > LARGE_IMAGE_PASSES * pixels:
            pixels //= 2  # To leave room for the arrays of so large an image.
        if self._patch:
            self.tiling = Tiling.of_patches(shape, self._patch)
        elif self._pixels_run(shape) > tile**dimensions:
            self.tiling = Tiling.within(shape, pixels // TILES_PER_BATCH[dimensions], self._stride)
        else:
            self.tiling = Tiling.within(shape, tile**dimensions, self._stride)
        self._contrast = self._contrasts(self.tiling)
        most = max(1, min(batch_size if dimensions == 2 else 1, pixels // self._pixels_run(self.tiling.shape)))
        windows = list(self._contrast)
        parts = np.array_split(np.arange(len(windows)), math.ceil(len(windows) / most)) if windows else []
        self.batches = [tuple(windows[index] for index in part) for part in parts]

    @cached_property
    def interleaved(self) -> list[tuple[Window, ...]] | None:
        """Batches that each span the stack, and so have about its statistics; None if they differ in contrast."""
        windows, count = list(self._contrast), len(self.batches)
        batches = [tuple(windows[start::count]) for start in range(count)]
        contrast = [np.mean([self._contrast[window] for window in batch]) for batch in batches]
        return batches if max(contrast) <= tuning.BATCH_MAX_CONTRAST_RATIO * min(contrast) else None

    def dim(self, elsewhere: Iterable[Tensor]) -> set[Window]:
        """Those with far less contrast than the busiest, here or in other tiles of the image."""
        least = tuning.DIM_CONTRAST_SHARE * max([*self._contrast.values(), *map(_contrast, elsewhere)], default=0)
        return {window for window, contrast in self._contrast.items() if contrast < least}

    def drawn(self, generator: np.random.Generator) -> tuple[Window, ...]:
        """A random batch, in which windows with much contrast, and so with structures, are likelier."""
        windows, contrast = list(self._contrast), np.array(list(self._contrast.values()))
        chosen = generator.choice(len(windows), len(self.batches[0]), replace=False, p=contrast / contrast.sum())
        return tuple(windows[index] for index in sorted(chosen))

    @cached_property
    def reference(self) -> tuple[Window, ...]:
        """One batch's worth of pixels that stands for the whole: small tiles from the dimmest to the busiest."""
        if len(self.batches) == 1:
            return self.batches[0]
        shape = tuple(self._samples.shape[2:])
        pixels = min(REFERENCE_SIDE[len(shape)] ** len(shape), math.prod(self.tiling.shape))
        tiling = self.tiling if self._patch else Tiling.within(shape, pixels, self._stride)
        contrast = self._contrasts(tiling)
        ranked = sorted(contrast, key=contrast.__getitem__)
        count = math.ceil(len(self.batches[0]) * math.prod(self.tiling.shape) / math.prod(tiling.shape))
        count = min(max(count, REFERENCE_MIN_TILES), len(ranked))
        return tuple(ranked[int((index + 0.5) * len(ranked) / count)] for index in range(count))

    def _pixels_run(self, shape: tuple[int, ...]) -> int:
        """A thin stack is padded to several times its size."""
        return math.prod(self._padded_shape(shape))

    def _contrasts(self, tiling: Tiling) -> dict[Window, float]:
        windows = [Window(n, corner, tiling.shape) for n in range(len(self._samples)) for corner in tiling.corners()]
        contrast = {window: _contrast(window.of(self._samples)) for window in windows}
        return {window: value for window, value in contrast.items() if value > 0}


def _contrast(view: Tensor) -> float:
    axes = tuple(range(1, view.ndim))
    # Resizing a constant image leaves rounding errors.
    if torch.allclose(view.amin(axes), view.amax(axes)):
        return 0.0
    return float(view[..., ::2, ::2].std(correction=0)) + 1e-6
