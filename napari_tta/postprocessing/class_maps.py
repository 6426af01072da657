"""The probabilities of the foreground classes, held so that their memory does not grow with the number of classes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from napari_tta.postprocessing import tuning


@dataclass(frozen=True)
class TopClasses:
    """Stands for a tensor (samples, classes, *shape), of which it keeps each pixel's likeliest few classes."""

    values: Tensor
    """(samples, kept + 1, *shape): their probabilities, and last that of all other classes together."""
    indices: Tensor
    """(samples, kept, *shape): which classes they are."""
    classes: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.classes, *self.values.shape[2:]

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.indices.nbytes

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, where: Any) -> "TopClasses":
        """Some of the samples or of their pixels, with all their classes."""
        return TopClasses(self.values[where], self.indices[where], self.classes)

    def add(self, probabilities: Tensor) -> None:
        """In place, from a tensor of this shape, which is used up."""
        others = self.values[:, -1] + probabilities.scatter_add_(1, self.indices.long(), self.values[:, :-1]).sum(dim=1)
        for place in range(self.indices.shape[1]):
            value, index = probabilities.max(dim=1)
            self.values[:, place], self.indices[:, place] = value, index
            probabilities.scatter_(1, index[:, None], -1)
            others -= value
        self.values[:, -1] = others.clamp_min(0)


ClassMaps = Tensor | TopClasses
"""(samples, classes without the background, *shape)"""


def maps_held(pixels: int, classes: int) -> int:
    """The memory of the class maps of so many pixels, in float32 maps: one for each class, unless that is too much."""
    if 4 * classes * pixels <= tuning.ALL_CLASSES_MAX_BYTES:
        return classes
    return min(classes, 2 * tuning.TOP_CLASSES + 1)


def empty_class_maps(samples: int, classes: int, shape: tuple[int, ...]) -> ClassMaps:
    """Zeros, as a plain tensor where that is small enough."""
    kept = tuning.TOP_CLASSES
    if maps_held(samples * math.prod(shape), classes) == classes:
        return torch.zeros(samples, classes, *shape)
    indices = torch.zeros(samples, kept, *shape, dtype=torch.uint8 if classes <= 256 else torch.int32)
    return TopClasses(torch.zeros(samples, kept + 1, *shape), indices, classes)


def summands(maps: ClassMaps) -> Tensor:
    """(samples, any number, *shape): their sum along the second axis is the probability of the foreground."""
    return maps.values if isinstance(maps, TopClasses) else maps


def each_class(maps: ClassMaps) -> Iterator[Tensor]:
    """One (samples, 1, *shape) after another. Classes that were not kept share the rest equally."""
    if not isinstance(maps, TopClasses):
        yield from maps.split(1, dim=1)
        return
    kept = maps.indices.shape[1]
    share = maps.values[:, -1:] / (maps.classes - kept)
    for index in range(maps.classes):
        probability = share
        for value, which in zip(maps.values.split(1, dim=1)[:kept], maps.indices.split(1, dim=1), strict=True):
            probability = torch.where(which == index, value, probability)
        yield probability
