"""One image on one network: its batches, their statistics, and a bounded cache of results."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from threading import RLock
from typing import TypeVar

import torch
from cachetools import LRUCache
from torch import Tensor

from napari_tta.calibration.calibration import Calibration
from napari_tta.engine.passes.layout import Layout, Window
from napari_tta.engine.passes.step_model import StatisticsPolicy
from napari_tta.methods.base import Batch, Rewiring, unchanged
from napari_tta.models.runtime.network import Overrides, cropped
from napari_tta.models.runtime.statistics import (
    Moments,
    fixed_statistics,
    live_statistics,
    measure_statistics,
    sample_norms_only_on,
)
from napari_tta.postprocessing.class_maps import ClassMaps, TopClasses, empty_class_maps, maps_held
from napari_tta.preprocessing.grid import Extent
from napari_tta.preprocessing.prepared import PreparedImage

T = TypeVar("T")
_CACHE_BYTES = 256 * 2**20


class BatchedImage:
    """A prepared image, cut into the batches that one network takes. Nothing outside the engine sees it."""

    def __init__(self, calibration: Calibration, image: PreparedImage, tile: int, batch_size: int) -> None:
        network = calibration.network
        self.network, self.calibration, self.image = network, calibration, image
        self.grid, self.samples = image.grid, image.samples
        self.tile, self.batch_size = tile, batch_size
        self.layout = Layout(self.samples, network, tile, batch_size)
        self._lock = RLock()
        # Room for the largest item, however large the image.
        pixels = len(self.samples) * math.prod(self.grid.working_shape)
        largest = 4 * (maps_held(pixels, network.card.classes - 1) + 2) * pixels
        self._cache: LRUCache = LRUCache(max(_CACHE_BYTES, largest), lambda item: getattr(item, "nbytes", 2**16))
        self._moments: LRUCache = LRUCache(4)

    def with_layout(self, tile: int, batch_size: int) -> "BatchedImage":
        same = (tile, batch_size) == (self.tile, self.batch_size)
        return self if same else BatchedImage(self.calibration, self.image, tile, batch_size)

    @property
    def sees_parts(self) -> bool:
        """Whether passes see tiles or a region, and must then be given the statistics of the whole image."""
        return self.image.context is not None or not self.layout.tiling.is_whole

    @cached_property
    def dim_windows(self) -> set[Window]:
        """The windows whose own statistics would scale up their noise."""
        return self.layout.dim(self.image.context[0] if self.image.context else ())

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            if key in self._cache:
                return self._cache[key]
            value = compute()
            if self._cache.getsizeof(value) <= self._cache.maxsize:
                self._cache[key] = value
            return value

    def batch(self, windows: tuple[Window, ...], policy: StatisticsPolicy) -> Batch:
        images, extents = self._cut(windows)
        images = images.to(self.network.hardware.device)
        statistics = partial(self._statistics, policy, windows)
        return Batch(images, extents, self.grid.working_spacing, statistics, [windows] == self.layout.batches)

    def reference(self) -> tuple[Tensor, tuple[Extent, ...]]:
        """Tiles that stand for the whole image, on the device, and where they lie."""
        images, extents = self.image.context or self._cut(self.layout.reference)
        return images.to(self.network.hardware.device), extents

    def pooled_moments(self, policy: StatisticsPolicy, weights: Tensor, rewiring: Rewiring = unchanged) -> Moments:
        key = (policy, weights, rewiring)
        if key not in self._moments:
            images, extents = self.reference()
            self._moments[key] = measure_statistics(self.network, images, weights, policy.test_share, rewiring(extents))
        return self._moments[key]

    def _cut(self, windows: tuple[Window, ...]) -> tuple[Tensor, tuple[Extent, ...]]:
        extents = tuple(window.extent(self.grid.working_shape, self.image.extent) for window in windows)
        return torch.stack([window.cut(self.samples) for window in windows]), extents

    def _statistics(
        self, policy: StatisticsPolicy, windows: tuple[Window, ...], weights: Tensor, rewiring: Rewiring = unchanged
    ) -> Overrides:
        if not policy.pooled:
            return live_statistics(self.network, policy.test_share)
        pooled = fixed_statistics(self.pooled_moments(policy, weights, rewiring), policy.test_share)
        if not self.layout.tiling.is_whole or any(part != (0, 1) for part in self.image.extent or ()):
            return pooled
        return sample_norms_only_on([window in self.dim_windows for window in windows], self.network, pooled)

    def canvas(self, channels: int) -> Tensor:
        return torch.zeros(len(self.samples), channels, *self.grid.working_shape)

    def class_canvas(self) -> ClassMaps:
        """For the probabilities of the foreground classes."""
        return empty_class_maps(len(self.samples), self.network.card.classes - 1, self.grid.working_shape)

    def paste(self, canvas: ClassMaps, windows: tuple[Window, ...], maps: Tensor) -> None:
        for window, values in zip(windows, maps.cpu(), strict=True):
            weights = torch.from_numpy(self.layout.tiling.weights(window.corner))
            values = cropped(values, weights.shape)
            if isinstance(canvas, TopClasses):
                canvas[window.sample : window.sample + 1, :, *window.box].add((values * weights)[None])
            else:
                window.of(canvas).addcmul_(values, weights)
