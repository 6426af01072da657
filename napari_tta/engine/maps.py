"""From maps on the network's grid to arrays on the image's own."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_tta.models.card import ModelCard
from napari_tta.models.grid import Grid

_CHUNK_PIXELS = 2**22


def on_image_grid(
    grid: Grid, maps: Tensor, convert: Callable[[Tensor], np.ndarray], dtype: np.dtype | type, outside: float = 0
) -> np.ndarray:
    """Convert a few samples at a time, so that a large stack needs little memory beside the result."""
    result = np.empty((len(maps), *grid.sample_shape), dtype)
    count = max(1, _CHUNK_PIXELS // math.prod(grid.sample_shape))
    for start in range(0, len(maps), count):
        result[start : start + count] = convert(maps[start : start + count])
    return grid.to_image(result, outside)


def decode(grid: Grid, foreground: Tensor, threshold: float, card: ModelCard) -> np.ndarray:
    """The likeliest class, with the background's odds moved by the threshold: with two classes, p > threshold.

    Of overlapping regions, the last whose own sigmoid is over the threshold.
    """
    values, odds = card.mask_values, threshold / (1 - threshold)
    dtype = np.min_scalar_type(max(values))

    def convert(chunk: Tensor) -> np.ndarray:
        probabilities = grid.probabilities_to_sample_shape(chunk).numpy()
        bar = 1 - probabilities.sum(axis=1)
        bar *= odds
        mask = np.full(bar.shape, values[0], dtype)
        for value, probability in zip(values[1:], probabilities.swapaxes(0, 1), strict=True):
            np.copyto(mask, dtype.type(value), where=probability > bar)
            if card.overlapping:
                bar += odds * probability
            else:
                np.maximum(bar, probability, out=bar)
        return mask

    return on_image_grid(grid, foreground, convert, dtype, values[0])


def total_probability(grid: Grid, foreground: Tensor, classes: slice = slice(None)) -> np.ndarray:
    """Of some of the foreground classes together."""

    def convert(chunk: Tensor) -> np.ndarray:
        return grid.probabilities_to_sample_shape(chunk)[:, classes].sum(dim=1).clamp_(0, 1).numpy()

    return on_image_grid(grid, foreground, convert, np.float32)


def heat_map(grid: Grid, agreement: Tensor, window: int) -> np.ndarray:
    """Local agreement times local confidence; NaN where no pass sees any structure."""
    finest = min(grid.working_spacing)
    sigmas = [0, 0, *(window / 4 * finest / step for step in grid.working_spacing)]

    def convert(chunk: Tensor) -> np.ndarray:
        overlap, volume, entropy = ndimage.gaussian_filter(chunk[:, :3].numpy(), sigmas, truncate=2).swapaxes(0, 1)
        local = overlap / np.maximum(volume, np.finfo(np.float32).tiny) * (1 - entropy)
        heat, near = grid.to_sample_shape(torch.from_numpy(np.stack([local, chunk[:, 3]], axis=1))).unbind(dim=1)
        return heat.clamp(0, 1).masked_fill_(near == 0, math.nan).numpy()

    return on_image_grid(grid, agreement, convert, np.float32, math.nan)
