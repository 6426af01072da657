"""From maps on the network's grid to arrays on the image's own."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from napari_tta.models.card import ModelCard
from napari_tta.postprocessing import tuning
from napari_tta.postprocessing.class_maps import ClassMaps, each_class, summands
from napari_tta.postprocessing.gaps import bridges
from napari_tta.preprocessing.grid import Grid

_CHUNK_PIXELS = 2**22


def on_image_grid(
    grid: Grid, maps: ClassMaps, convert: Callable[[Any], np.ndarray], dtype: np.dtype | type, outside: float = 0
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


def decode(grid: Grid, foreground: ClassMaps, decoding: Decoding, card: ModelCard) -> np.ndarray:
    """The likeliest class, with the background's odds moved by the threshold: with two classes, p > threshold.

    Of overlapping regions, the last whose own sigmoid is over the threshold.
    """
    weak = decoding.threshold * (1 - decoding.hysteresis)
    dtype = np.min_scalar_type(2 * card.classes)

    def convert(chunk: ClassMaps) -> np.ndarray:
        """Twice the class, and one more where it passes the full threshold."""
        if decoding.longest_gap and card.classes == 2:
            chunk = summands(chunk).clone()
            for sample in chunk[:, 0].numpy():
                sample[bridges(sample, weak, decoding.longest_gap, decoding.min_size / 2)] = 1
        classes = _classes(grid, chunk, weak, card.overlapping, dtype)
        strong = _classes(grid, chunk, decoding.threshold, card.overlapping, dtype) if decoding.hysteresis else classes
        return 2 * classes + (strong > 0)

    coded = on_image_grid(grid, foreground, convert, dtype)
    if decoding.hysteresis or decoding.min_size:
        zoom = math.prod(grid.sample_shape) / math.prod(grid.working_shape)
        for frame in np.moveaxis(coded, list(grid.sizes).index("T"), 0) if "T" in grid.sizes else [coded]:
            _remove_unfounded(frame, decoding.min_size * zoom)
    return np.array(card.mask_values, np.min_scalar_type(max(card.mask_values))).repeat(2)[coded]


def decode_samples(grid: Grid, foreground: ClassMaps, decoding: Decoding, card: ModelCard) -> np.ndarray:
    """Without leaving the network's grid: (samples, *working shape)."""
    return decode(grid.working(), foreground, decoding, card).reshape(-1, *grid.working_shape)


def _classes(grid: Grid, foreground: ClassMaps, threshold: float, overlapping: bool, dtype: np.dtype) -> np.ndarray:
    if foreground.shape[1] == 1:
        return (grid.probabilities_to_sample_shape(summands(foreground))[:, 0].numpy() > threshold).astype(dtype)
    odds, scores = threshold / (1 - threshold), _class_scores(grid, foreground)
    bar = odds * next(scores)
    classes = np.zeros(bar.shape, dtype)
    for index, score in enumerate(scores, start=1):
        np.copyto(classes, dtype.type(index), where=score > bar)
        if overlapping:
            bar += odds * score
        else:
            np.maximum(bar, score, out=bar)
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


def total_probability(grid: Grid, foreground: ClassMaps) -> np.ndarray:
    """Of all the foreground classes together."""

    def convert(chunk: ClassMaps) -> np.ndarray:
        if chunk.shape[1] == 1:
            return grid.probabilities_to_sample_shape(summands(chunk))[:, 0].clamp(0, 1).numpy()
        scores = _class_scores(grid, chunk)
        background, others = next(scores), sum(scores)
        return (others / (background + others)).clip(0, 1)

    return on_image_grid(grid, foreground, convert, np.float32)


def class_probabilities(grid: Grid, foreground: ClassMaps) -> np.ndarray:
    """(classes with the background, *the image's own grid)"""
    result = np.empty((foreground.shape[1] + 1, *grid.sizes.values()), np.float32)
    for index, score in enumerate(_class_scores(grid, foreground)):
        result[index] = grid.to_image(score, outside=index == 0)
    result /= result.sum(axis=0)
    return result


def _class_scores(grid: Grid, foreground: ClassMaps) -> Iterator[np.ndarray]:
    """In proportion to the probabilities, the background's first: one (samples, *sample shape) at a time."""
    background = (1 - summands(foreground).sum(dim=1, keepdim=True)).clamp_min_(1e-7)
    for probability in chain([background], each_class(foreground)):
        yield grid.score_to_sample_shape(probability)[:, 0].numpy()
