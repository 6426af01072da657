"""Images with a user's marks on the network's grid, and the crops of them that a network is taught on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_tta.analysis.topology import centrelines, keep_thin_structures
from napari_tta.io.marks import BACKGROUND, UNKNOWN
from napari_tta.io.scan import Scan
from napari_tta.models.runtime.statistics import Moments
from napari_tta.preprocessing.grid import Grid
from napari_tta.preprocessing.resampling import area_resize
from napari_tta.training.loop import Batch
from napari_tta.training.teaching_recipe import ANYWHERE, HELD, MARKED, TeachingRecipe

_LEAST_COVERAGE = 0.2
"""Of the most that one marked pixel can cover of a working pixel."""
_PLACE_SIDE = 16


@dataclass(frozen=True, eq=False)
class MarkedImage:
    """One image to teach on. Its samples are the planes or volumes that the network sees."""

    samples: Tensor
    """(samples, channels, *shape): the network's input."""
    marks: np.ndarray
    """(samples, *shape): 0 where nothing is marked, else 1 + the class."""
    held: np.ndarray
    """(samples, *shape): the classes to which unmarked pixels are held, so that the network forgets nothing."""
    reference: Tensor
    """(tiles, channels, *shape): one batch that stands for the whole image, on which statistics are measured."""
    moments: Moments
    """What the norm layers measure on the reference before teaching."""
    centrelines: np.ndarray
    """(samples, *shape): of the held structures."""
    corrected_places: np.ndarray
    """(places, axes): where marks overrule the mask or, if they nowhere do, where there are marks."""
    doubted: np.ndarray | None = None
    """(samples, *shape): the held structures that are like erased ones, once that is known."""
    sure: np.ndarray | None = None
    """(samples, *shape): those that are least like them."""

    @classmethod
    def of(cls, samples: Tensor, marks: np.ndarray, held: np.ndarray, reference: Tensor, moments: Moments) -> Self:
        marked = marks != UNKNOWN
        overruled = marked & (marks != held + 1)
        lines = np.stack([centrelines(one) if one.any() else one for one in held > 0])
        return cls(samples, marks, held, reference, moments, lines, _places(overruled if overruled.any() else marked))


def working_marks(marks: Scan, grid: Grid) -> np.ndarray:
    """As (samples, *working shape). Where the image shrinks, no stroke is lost, however thin."""
    samples = grid.samples(marks)[..., 0]
    if grid.sample_shape == grid.working_shape:
        return np.ascontiguousarray(samples)
    resized = np.zeros((len(samples), *grid.working_shape), samples.dtype)
    least = _LEAST_COVERAGE * np.divide(grid.working_shape, grid.sample_shape).clip(max=1).prod()
    for sample, target in zip(samples, resized, strict=True):
        if (values := np.unique(sample[sample != UNKNOWN])).size:
            members = ((sample == value).astype(np.float32)[None, None] for value in values)
            coverage = np.stack([area_resize(one, grid.working_shape)[0, 0] for one in members])
            total = coverage.sum(axis=0)
            if values.tolist() == [BACKGROUND, BACKGROUND + 1]:
                target[:] = BACKGROUND + keep_thin_structures(coverage[1] * (total > least) / total.clip(least))
            else:
                target[:] = values[coverage.argmax(axis=0)]
            target[total <= least] = UNKNOWN
    return resized


def crop_batches(
    images: Sequence[MarkedImage], shape: tuple[int, ...], recipe: TeachingRecipe, generator: np.random.Generator
) -> Iterator[Batch]:
    """Without end. Most crops lie around marks, and the others on structures that are held, or anywhere."""
    marked = _in_turn([(one, place) for one in images for place in one.corrected_places], generator)
    held = _in_turn([(one, place) for one in images for place in _places(one.held > 0)], generator)
    anywhere = ((one, generator.integers(one.marks.shape)) for _ in count() for one in images)
    kinds = {MARKED: chain(marked, held, anywhere), HELD: chain(held, anywhere), ANYWHERE: anywhere}
    places = (next(kinds[kind]) for _ in count() for kind in recipe.crop_kinds)
    size = max(recipe.fewest_crops, round(recipe.pixels[len(shape)] / math.prod(shape)))
    while True:
        crops = [_crop(image, place, shape, recipe, generator) for image, place in islice(places, size)]
        yield Batch(*map(torch.stack, zip(*crops, strict=True)))


def varied(batch: Batch, recipe: TeachingRecipe, generator: np.random.Generator, *, turns: bool) -> Batch:
    """Each crop at another brightness and, with `turns`, flipped and turned at random."""
    crops = []
    for image, classes, weights in zip(*batch, strict=True):
        parts = [image * math.exp(generator.uniform(-recipe.gain, recipe.gain)), classes, weights]
        if turns:
            flips = [axis for axis in (-2, -1) if generator.random() < 0.5]
            swaps = generator.random() < 0.5 and image.shape[-1] == image.shape[-2]
            parts = [(part.mT if swaps else part).flip(flips) for part in parts]
        crops.append(parts)
    return Batch(*map(torch.stack, zip(*crops, strict=True)))


def _places(pixels: np.ndarray) -> np.ndarray:
    """(places, axes): one of these pixels in each small cell that has any, so a wide brush counts as a thin one."""
    points = np.argwhere(pixels)
    cells = points // [1, *[_PLACE_SIDE] * (pixels.ndim - 1)]
    return points[np.unique(np.ravel_multi_index(tuple(cells.T), pixels.shape), return_index=True)[1]]


def _in_turn(items: list, generator: np.random.Generator) -> Iterator:
    while items:
        yield from (items[index] for index in generator.permutation(len(items)))


def _crop(
    image: MarkedImage,
    place: np.ndarray,
    shape: tuple[int, ...],
    recipe: TeachingRecipe,
    generator: np.random.Generator,
) -> tuple[Tensor, Tensor, Tensor]:
    """Its input, classes and weights. What overhangs a small image weighs nothing."""
    sides = np.array(shape)
    starts = place[1:] - sides // 2 + generator.integers(-(sides // 4), sides // 4 + 1)
    starts = np.minimum(starts, image.marks.shape[1:] - sides).clip(0)
    box = tuple(map(slice, starts, starts + sides))
    marks, held = image.marks[place[0]][box], image.held[place[0]][box]
    marked = marks != UNKNOWN
    classes = np.where(marked, marks.astype(np.int64) - 1, held)
    weights = np.full(marks.shape, recipe.held_weight, np.float32)
    weights[image.centrelines[place[0]][box]] = recipe.centreline_weight
    if image.doubted is not None and image.sure is not None:
        weights[image.doubted[place[0]][box]] = recipe.loose_weight
        np.maximum(weights, recipe.sure_weight, out=weights, where=image.sure[place[0]][box])
    if recipe.free_rim and (drawn := (marks > BACKGROUND) & (classes != held)).any():
        weights[ndimage.binary_dilation(drawn, iterations=recipe.free_rim) & (held == 0)] = 0
    weights[marked] = 1
    overhang = [(0, 0), *((0, missing) for missing in sides - marks.shape)]
    pixels = np.pad(image.samples[(place[0], slice(None), *box)].numpy(), overhang, mode="edge")
    padded = [torch.from_numpy(np.pad(one[None], overhang)) for one in (classes, weights)]
    return torch.from_numpy(pixels), padded[0], padded[1]
