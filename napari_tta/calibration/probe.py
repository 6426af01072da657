"""A few parts of an image that stand for all of it while it is calibrated."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from napari_tta.calibration import tuning
from napari_tta.calibration.study import Appearance
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.grid import Grid, zoomed_shape
from napari_tta.preprocessing.prepared import (
    context_sides,
    pooled_scaling,
    spread_boxes,
    with_neighbours,
    without_neighbours,
)
from napari_tta.preprocessing.resampling import area_resize

_COARSE_CELLS = 32
_SAMPLED_VALUES = 2**15


class Probe:
    """Copies of some slices or parts of an image.

    Their places depend on the image's shape alone. So a region, its whole image and a lazy copy get the same probe.
    """

    def __init__(self, scan: Scan, card: ModelCard) -> None:
        self.card = card = card.changed(crop_foreground=False)
        self.grid = grid = Grid.of(scan, card)
        shape, most = list(grid.sample_shape), tuning.PROBE_READ_PARTS
        if math.prod(shape) > tuning.PROBE_READ_PIXELS:
            roomy = [tuning.PROBE_PART_SIDE[card.dimensions]] * card.dimensions
            shape = list(map(min, shape, roomy if card.leaves_zoom_open else context_sides(grid, card)))
            most = tuning.PROBE_BATCH[card.dimensions]
        count = max(1, min(most, tuning.PROBE_READ_PIXELS // math.prod(shape)))
        self._boxes = [(box, with_neighbours(box, grid, card)) for box in spread_boxes(grid, shape, count)]
        parts = (scan.cropped(outer) for _, outer in self._boxes)
        self.parts = [replace(part, data=part.data.copy()) for part in parts]
        self.batch_size = min(len(self.parts), tuning.PROBE_BATCH[card.dimensions])
        self._inputs: dict[tuple, Tensor] = {}

    @cached_property
    def appearance(self) -> Appearance:
        """A volume's side is the shorter of its two longest."""
        black, middle, white = np.percentile(self._values, [0.1, 50, 99.9])
        return Appearance(
            channels=self.parts[0].sizes.get("C", 1),
            side=sorted(self.grid.sample_shape)[-2],
            spacing=self.parts[0].geometry.step("X"),
            ground=round((middle - black) / ((white - black) or 1), 3),
        )

    @cached_property
    def is_sparse(self) -> bool:
        """Whether nearly all of the image is background."""
        away = np.abs(self._values - np.median(self._values))
        return bool((away > np.percentile(away, 99.9) / 4).mean() < tuning.SPARSE_SHARE)

    @cached_property
    def _values(self) -> np.ndarray:
        some = [part.data.ravel()[:: part.data.size // _SAMPLED_VALUES | 1] for part in self.parts]
        values = np.concatenate(some).real.astype(float)
        return values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)

    def is_like(self, other: "Probe") -> bool:
        if self.grid != other.grid or self.parts[0].rgb != other.parts[0].rgb:
            return False
        pairs = [(one.data, two.data) for one, two in zip(self.parts, other.parts, strict=True)]
        return all(one.dtype == two.dtype and np.array_equal(one, two, equal_nan=True) for one, two in pairs)

    def is_blank(self, card: ModelCard) -> bool:
        return not len(self._input(card))

    def batch(self, card: ModelCard) -> Tensor:
        """The network's input under a card that differs from the probe's in its range, polarity or zoom.

        The shape is (parts, channels, *shape), with no parts if all are blank.
        """
        zoom = (card.zoom or 1) if self.card.leaves_zoom_open else 1
        values = self._zoomed(self._input(card), zoom)
        if not card.is_robust:
            return values
        mean, std = (torch.tensor(np.resize(one, card.channels), dtype=values.dtype) for one in (card.mean, card.std))
        return ((values.movedim(1, -1) - mean) / std).movedim(-1, 1)

    def _input(self, card: ModelCard) -> Tensor:
        """Many trials differ only in a robust card's mean and std, so those are left out here."""
        key = (card.normalize, card.invert)
        if key not in self._inputs:
            card = card.changed(mean=(0,), std=(1,)) if card.is_robust else card
            scaling = pooled_scaling(self.parts, card.without_auto())
            samples = [
                without_neighbours(self.grid.of_part(part).to_network(part, card, scaling), box, outer, self.grid)
                for part, (box, outer) in zip(self.parts, self._boxes, strict=True)
            ]
            self._inputs[key] = _telling(torch.cat(samples), self.batch_size)
        return self._inputs[key]

    def _zoomed(self, values: Tensor, zoom: float) -> Tensor:
        if not len(values):
            return values
        spacing, own = self.grid.working_spacing, values.shape[2:]
        shape = zoomed_shape(own, zoom, spacing)
        pixels = min(tuning.PROBE_PASS_PIXELS[len(shape)], tuning.PROBE_PASS_SCORES // self.card.classes)
        kept = self.card.patch or _within(shape, pixels // len(values))
        sides = [min(length, round(side * length / new)) for length, side, new in zip(own, kept, shape, strict=True)]
        crops = torch.stack([_busiest(sample, sides) for sample in values])
        return torch.from_numpy(area_resize(crops.numpy(), tuple(map(min, shape, kept))))


def _telling(samples: Tensor, count: int) -> Tensor:
    """Evenly from the dimmest to the busiest, where each weighs as much as it has contrast."""
    contrast = samples.flatten(2).std(dim=2, correction=0).mean(dim=1).numpy()
    ranked = np.argsort(contrast, kind="stable")
    ranked = ranked[contrast[ranked] > 1e-5 * float(samples.abs().max())]
    if len(ranked) > count:
        running = np.cumsum(contrast[ranked])
        ranked = np.unique(ranked[np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])])
    return samples[ranked]


def _within(shape: Sequence[int], pixels: int) -> list[int]:
    """As near a square or a cube as the shape allows."""
    longest = max(shape)
    while math.prod(min(length, longest) for length in shape) > pixels:
        longest -= 1
    return [min(length, longest) for length in shape]


def _busiest(sample: Tensor, sides: Sequence[int]) -> Tensor:
    """The crop of (channels, *shape) in which neighbouring pixels differ most."""
    shape = sample.shape[1:]
    if tuple(sides) == shape:
        return sample
    steps = sample.mean(dim=0).diff(dim=int(np.argmax(shape))).square()
    cells = [min(length, _COARSE_CELLS) for length in steps.shape]
    busy = functional.interpolate(steps[None, None], cells, mode="area")[0, 0].numpy()
    window = np.maximum(1, np.multiply(sides, cells) // shape)
    centre = np.unravel_index(ndimage.uniform_filter(busy, window, mode="constant").argmax(), busy.shape)
    starts = ((np.add(centre, 0.5) / cells * shape - np.divide(sides, 2)).clip(0, np.subtract(shape, sides))).astype(
        int
    )
    return sample[:, *(slice(start, start + side) for start, side in zip(starts, sides, strict=True))]
