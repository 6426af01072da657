"""From maps on the network's grid to arrays on the image's own."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from torch import Tensor

from napari_tta.models.card import ModelCard
from napari_tta.postprocessing import tuning
from napari_tta.postprocessing.gaps import bridges
from napari_tta.preprocessing.grid import Grid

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


class Decoding(NamedTuple):
    """All the settings that decide a step's mask."""

    threshold: float
    hysteresis: float = 0
    min_size: int = 0
    views: int = 1
    guard: bool = False
    longest_gap: int = 0


def decode(grid: Grid, foreground: Tensor, decoding: Decoding, card: ModelCard) -> np.ndarray:
    """The likeliest class, with the background's odds moved by the threshold: with two classes, p > threshold.

    Of overlapping regions, the last whose own sigmoid is over the threshold.
    """
    weak = decoding.threshold * (1 - decoding.hysteresis)
    dtype = np.min_scalar_type(2 * card.classes)

    def convert(chunk: Tensor) -> np.ndarray:
        """Twice the class, and one more where it passes the full threshold."""
        if decoding.longest_gap and card.classes == 2:
            chunk = chunk.clone()
            for sample in chunk[:, 0].numpy():
                sample[bridges(sample, weak, decoding.longest_gap, decoding.min_size / 2)] = 1
        probabilities = grid.probabilities_to_sample_shape(chunk).numpy()
        classes = _classes(probabilities, weak, card.overlapping, dtype)
        strong = (
            _classes(probabilities, decoding.threshold, card.overlapping, dtype) if decoding.hysteresis else classes
        )
        return 2 * classes + (strong > 0)

    coded = on_image_grid(grid, foreground, convert, dtype)
    if decoding.hysteresis or decoding.min_size:
        zoom = math.prod(grid.sample_shape) / math.prod(grid.working_shape)
        for frame in np.moveaxis(coded, list(grid.sizes).index("T"), 0) if "T" in grid.sizes else [coded]:
            _remove_unfounded(frame, decoding.min_size * zoom)
    return np.array(card.mask_values, np.min_scalar_type(max(card.mask_values))).repeat(2)[coded]


def decode_samples(grid: Grid, foreground: Tensor, decoding: Decoding, card: ModelCard) -> np.ndarray:
    """Without leaving the network's grid: (samples, *working shape)."""
    return decode(grid.working(), foreground, decoding, card).reshape(-1, *grid.working_shape)


def _classes(probabilities: np.ndarray, threshold: float, overlapping: bool, dtype: np.dtype) -> np.ndarray:
    if probabilities.shape[1] == 1:
        return (probabilities[:, 0] > threshold).astype(dtype)
    odds = threshold / (1 - threshold)
    bar = 1 - probabilities.sum(axis=1)
    bar *= odds
    classes = np.zeros(bar.shape, dtype)
    for index, probability in enumerate(probabilities.swapaxes(0, 1), start=1):
        np.copyto(classes, dtype.type(index), where=probability > bar)
        if overlapping:
            bar += odds * probability
        else:
            np.maximum(bar, probability, out=bar)
    return classes


def _remove_unfounded(coded: np.ndarray, most_pixels: float) -> None:
    """Specks, and pieces that never pass the full threshold. In a volume, a piece may run through the slices."""
    filled = coded > 0
    pieces, count = ndimage.label(filled, np.ones([3] * coded.ndim))
    pieces, codes = pieces[filled], coded[filled]
    sizes, strong = (np.bincount(some, minlength=count + 1) for some in (pieces, pieces[codes % 2 == 1]))
    founded = strong > 0
    # Where everything is small, what is small is the object: a lone lesion is no speck.
    founded &= sizes > min(most_pixels, tuning.SPECK_MAX_SHARE * sizes[founded].max(initial=0))
    coded[filled] = codes * founded[pieces]


def total_probability(grid: Grid, foreground: Tensor, classes: slice = slice(None)) -> np.ndarray:
    """Of some of the foreground classes together."""

    def convert(chunk: Tensor) -> np.ndarray:
        return grid.probabilities_to_sample_shape(chunk)[:, classes].sum(dim=1).clamp_(0, 1).numpy()

    return on_image_grid(grid, foreground, convert, np.float32)
