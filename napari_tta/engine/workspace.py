"""One image on one network: its batches, and the predictions of any model state on all of it."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from threading import RLock
from typing import Any, TypeVar

import torch
from cachetools import LRUCache
from torch import Tensor

from napari_tta.engine.layout import Layout, Window
from napari_tta.engine.subject import Subject
from napari_tta.errors import TTAError
from napari_tta.methods.adic import dropout_agreement, entropy
from napari_tta.methods.base import Batch, Extent, Outcome, Rewiring, unchanged
from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import Settings
from napari_tta.models.network import Network, Patch, cropped
from napari_tta.models.recording import Recording
from napari_tta.models.statistics import Moments, fixed_statistics, live_statistics, measure_statistics

T = TypeVar("T")
_CACHE_BYTES = 256 * 2**20
_serials = count()


@dataclass(frozen=True)
class Norms:
    """How norm layers get their statistics."""

    test_share: float
    pooled: bool
    """Over the whole image, or else over each batch."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The model after one iteration: after its update on each batch that it adapted on."""

    outcomes: dict[tuple[Window, ...], Outcome]
    last: Outcome
    norms: Norms
    sampled: bool = False
    """Whether the batches were only a sample, so that the last model predicts all of the image."""
    serial: int = field(default_factory=_serials.__next__)

    def outcome_for(self, windows: tuple[Window, ...]) -> Outcome:
        return self.last if self.sampled else self.outcomes.get(windows, self.last)


@dataclass(frozen=True)
class AgreementMaps:
    """What the heat map is made from."""

    maps: Tensor
    """For each sample: 2·P·P̄ and P + P̄ over the foreground, the entropy of P̄, and where any pass sees structure."""
    quality: dict[Window, float]

    @property
    def nbytes(self) -> int:
        return self.maps.nbytes


class Workspace:
    def __init__(self, network: Network, subject: Subject, tile: int, batch_size: int) -> None:
        self.network, self.subject = network, subject
        self.scan, self.grid, self.samples = subject.scan, subject.grid, subject.samples
        self.tile, self.batch_size = tile, batch_size
        self.layout = Layout(self.samples, network, tile, batch_size)
        self._lock = RLock()
        # Room for the largest item, however large the image.
        largest = 4 * max(4, network.card.classes - 1) * len(self.samples) * math.prod(self.grid.working_shape)
        self._cache: LRUCache = LRUCache(max(_CACHE_BYTES, largest), lambda item: getattr(item, "nbytes", 2**16))
        self._moments: LRUCache = LRUCache(4)

    def with_layout(self, tile: int, batch_size: int) -> "Workspace":
        same = (tile, batch_size) == (self.tile, self.batch_size)
        return self if same else Workspace(self.network, self.subject, tile, batch_size)

    @property
    def sees_parts(self) -> bool:
        """Whether a pass sees less than a whole plane or volume, whose statistics it must then be given."""
        return self.subject.context is not None or not self.layout.tiling.is_whole

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            if key in self._cache:
                return self._cache[key]
            value = compute()
            if self._cache.getsizeof(value) <= self._cache.maxsize:
                self._cache[key] = value
            return value

    def batch(self, windows: tuple[Window, ...], norms: Norms) -> Batch:
        images, extents = self._cut(windows)
        statistics = partial(self._statistics, norms)
        return Batch(images.to(self.network.hardware.device), extents, self.grid.working_spacing, statistics)

    def pooled_moments(self, test_share: float, weights: Tensor, rewiring: Rewiring = unchanged) -> Moments:
        key = (test_share, weights, rewiring)
        if key not in self._moments:
            images, extents = self.subject.context or self._cut(self.layout.reference)
            images = images.to(self.network.hardware.device)
            self._moments[key] = measure_statistics(self.network, images, weights, test_share, rewiring(extents))
        return self._moments[key]

    def foreground(self, snapshot: Snapshot) -> Tensor:
        """The probabilities of all classes but the background: (samples, classes − 1, *working shape)."""
        return self.cached((snapshot.serial, "foreground"), partial(self._predict, snapshot))

    def agreement(self, snapshot: Snapshot, settings: Settings) -> AgreementMaps:
        def compute() -> AgreementMaps:
            maps = self._canvas(4)
            quality: dict[Window, float] = {}
            for windows, scores, local in self._agreements(snapshot, settings, self.layout.batches):
                self._paste(maps, windows, local)
                quality.update(zip(windows, scores.tolist(), strict=True))
            return AgreementMaps(maps, quality)

        return self.cached((snapshot.serial, "agreement", _dropout_key(settings)), compute)

    def quality(self, snapshot: Snapshot, settings: Settings, *, estimate: bool) -> float:
        """The mean ADIC of the windows; with `estimate`, of the reference's alone."""
        if not self.layout.batches:
            return 0.0
        if not estimate:
            scores = self.agreement(snapshot, settings).quality.values()
            return sum(scores) / len(scores)
        return self.cached(
            (snapshot.serial, "quality", _dropout_key(settings)),
            lambda: float(next(self._agreements(snapshot, settings, [self.layout.reference]))[1].mean()),
        )

    def _cut(self, windows: tuple[Window, ...]) -> tuple[Tensor, tuple[Extent, ...]]:
        extents = tuple(window.extent(self.grid.working_shape, self.subject.extent) for window in windows)
        return torch.stack([window.cut(self.samples) for window in windows]), extents

    def _statistics(self, norms: Norms, weights: Tensor, rewiring: Rewiring = unchanged) -> Patch:
        if norms.pooled:
            return fixed_statistics(self.pooled_moments(norms.test_share, weights, rewiring), norms.test_share)
        return live_statistics(self.network, norms.test_share)

    def _model_on(self, snapshot: Snapshot, windows: tuple[Window, ...]) -> tuple[Tensor, Tensor, tuple[Patch, ...]]:
        outcome, batch = snapshot.outcome_for(windows), self.batch(windows, snapshot.norms)
        patches = batch.statistics(outcome.weights, outcome.rewiring), outcome.rewiring(batch.extents)
        return batch.images, outcome.weights, patches

    @torch.no_grad()
    def _predict(self, snapshot: Snapshot) -> Tensor:
        canvas = self._canvas(self.network.card.classes - 1)
        for windows in self.layout.batches:
            images, weights, patches = self._model_on(snapshot, windows)
            self._paste(canvas, windows, self.network.logits(images, weights, *patches).softmax(dim=1)[:, 1:])
        if not canvas.sum().isfinite():
            raise TTAError("The network's output is not finite: lower the learning rate, or check the normalisation.")
        return canvas

    @torch.no_grad()
    def _agreements(
        self, snapshot: Snapshot, settings: Settings, batches: list[tuple[Window, ...]]
    ) -> Iterator[tuple[tuple[Window, ...], Tensor, Tensor]]:
        for index, windows in enumerate(batches):
            images, weights, patches = self._model_on(snapshot, windows)
            recording, draws = Recording(self.network.anatomy), Draws((settings.seed,)).at("quality", index)
            plain = self.network.logits(images, weights, *patches, recording.record()).softmax(dim=1)
            found = dropout_agreement(self.network, images, weights, patches, plain, recording, settings, draws)
            local: list[Any] = [
                2 * (plain * found.mean)[:, 1:].sum(dim=1),
                (plain + found.mean)[:, 1:].sum(dim=1),
                entropy(found.mean) / math.log(plain.shape[1]),
                found.least_background < 0.5,
            ]
            yield windows, found.quality, torch.stack(local, dim=1)

    def _canvas(self, channels: int) -> Tensor:
        return torch.zeros(len(self.samples), channels, *self.grid.working_shape)

    def _paste(self, canvas: Tensor, windows: tuple[Window, ...], maps: Tensor) -> None:
        for window, values in zip(windows, maps.cpu(), strict=True):
            target = window.of(canvas)
            weights = torch.from_numpy(self.layout.tiling.weights(window.corner))
            target.addcmul_(cropped(values, target.shape), weights)


def _dropout_key(settings: Settings) -> Hashable:
    return settings.seed, settings.dropout_passes, settings.dropout_rate
