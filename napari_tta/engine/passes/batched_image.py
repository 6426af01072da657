"""One image on one network: its batches, their statistics, and a bounded cache of results."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from threading import RLock
from typing import TypeVar

import torch
from cachetools import LRUCache
from torch import Tensor

from napari_tta.calibration.tone import with_gamma
from napari_tta.engine.passes.layout import Layout, Window
from napari_tta.methods.base import Batch, Extent, Rewiring, UpdateResult, unchanged
from napari_tta.models.runtime.network import Network, Overrides, cropped
from napari_tta.models.runtime.statistics import (
    Moments,
    fixed_statistics,
    live_statistics,
    measure_statistics,
    sample_norms_only_on,
)
from napari_tta.preprocessing.prepared import PreparedImage

T = TypeVar("T")
_CACHE_BYTES = 256 * 2**20
_serials = count()


@dataclass(frozen=True)
class StatisticsPolicy:
    """How the input and the norm layers are scaled."""

    test_share: float
    pooled: bool
    """Over the whole image, or else over each batch."""
    gamma: float = 1.0
    """The power to which the network's input is raised first."""


@dataclass(frozen=True, eq=False)
class StepModel:
    """The model after one iteration: after its update on each batch that it adapted on."""

    outcomes: dict[tuple[Window, ...], UpdateResult]
    last: UpdateResult
    norms: StatisticsPolicy
    sampled: bool = False
    """Whether the batches were only a sample, so that the last model predicts all of the image."""
    turns: bool = True
    """Whether its views may be turned, or only flipped."""
    serial: Hashable = field(default_factory=_serials.__next__)
    """Names its results in a workspace's cache."""
    collapsed: dict[int, bool] = field(default_factory=dict)
    """The guard's verdicts so far, by the number of views."""

    def unlearned(self, network: Network) -> "StepModel":
        """The source weights with the same kind of statistics."""
        return StepModel(
            {}, UpdateResult(network.source_weights), self.norms, turns=self.turns, serial=(self.norms, self.turns)
        )

    def batches(self, layout: Layout) -> list[tuple[Window, ...]]:
        """Those in which the image is predicted."""
        return layout.batches if self.sampled or not self.outcomes else list(self.outcomes)

    def outcome_for(self, windows: tuple[Window, ...]) -> UpdateResult:
        return self.last if self.sampled else self.outcomes.get(windows, self.last)


class BatchedImage:
    def __init__(self, network: Network, subject: PreparedImage, tile: int, batch_size: int) -> None:
        self.network, self.subject = network, subject
        self.scan, self.grid, self.samples = subject.scan, subject.grid, subject.samples
        self.tile, self.batch_size = tile, batch_size
        self.layout = Layout(self.samples, network, tile, batch_size)
        self._lock = RLock()
        # Room for the largest item, however large the image.
        largest = 4 * (network.card.classes + 1) * len(self.samples) * math.prod(self.grid.working_shape)
        self._cache: LRUCache = LRUCache(max(_CACHE_BYTES, largest), lambda item: getattr(item, "nbytes", 2**16))
        self._moments: LRUCache = LRUCache(4)

    def with_layout(self, tile: int, batch_size: int) -> "BatchedImage":
        same = (tile, batch_size) == (self.tile, self.batch_size)
        return self if same else BatchedImage(self.network, self.subject, tile, batch_size)

    @property
    def sees_parts(self) -> bool:
        """Whether passes see tiles or a region, and must then be given the statistics of the whole image."""
        return self.subject.context is not None or not self.layout.tiling.is_whole

    @cached_property
    def dim_windows(self) -> set[Window]:
        """Statistics of their own would scale up their noise."""
        return self.layout.dim(self.subject.context[0] if self.subject.context else ())

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            if key in self._cache:
                return self._cache[key]
            value = compute()
            if self._cache.getsizeof(value) <= self._cache.maxsize:
                self._cache[key] = value
            return value

    def batch(self, windows: tuple[Window, ...], norms: StatisticsPolicy) -> Batch:
        images, extents = self._cut(windows)
        images = with_gamma(images.to(self.network.hardware.device), norms.gamma)
        return Batch(images, extents, self.grid.working_spacing, partial(self._statistics, norms, windows))

    def reference(self) -> tuple[Tensor, tuple[Extent, ...]]:
        """Tiles that stand for the whole image, on the device, and where they lie."""
        images, extents = self.subject.context or self._cut(self.layout.reference)
        return images.to(self.network.hardware.device), extents

    def pooled_moments(self, norms: StatisticsPolicy, weights: Tensor, rewiring: Rewiring = unchanged) -> Moments:
        key = (norms, weights, rewiring)
        if key not in self._moments:
            images, extents = self.reference()
            images = with_gamma(images, norms.gamma)
            self._moments[key] = measure_statistics(self.network, images, weights, norms.test_share, rewiring(extents))
        return self._moments[key]

    def _cut(self, windows: tuple[Window, ...]) -> tuple[Tensor, tuple[Extent, ...]]:
        extents = tuple(window.extent(self.grid.working_shape, self.subject.extent) for window in windows)
        return torch.stack([window.cut(self.samples) for window in windows]), extents

    def _statistics(
        self, norms: StatisticsPolicy, windows: tuple[Window, ...], weights: Tensor, rewiring: Rewiring = unchanged
    ) -> Overrides:
        if not norms.pooled:
            return live_statistics(self.network, norms.test_share)
        pooled = fixed_statistics(self.pooled_moments(norms, weights, rewiring), norms.test_share)
        if not self.layout.tiling.is_whole or any(part != (0, 1) for part in self.subject.extent or ()):
            return pooled
        return sample_norms_only_on([window in self.dim_windows for window in windows], self.network, pooled)

    def canvas(self, channels: int) -> Tensor:
        return torch.zeros(len(self.samples), channels, *self.grid.working_shape)

    def paste(self, canvas: Tensor, windows: tuple[Window, ...], maps: Tensor) -> None:
        for window, values in zip(windows, maps.cpu(), strict=True):
            target = window.of(canvas)
            weights = torch.from_numpy(self.layout.tiling.weights(window.corner))
            target.addcmul_(cropped(values, target.shape), weights)
