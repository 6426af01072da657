"""The way from an image's own grid to the network's, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_tta.errors import TTAError
from napari_tta.io.axes import oriented_axes, slicing_axis
from napari_tta.io.limits import check_size
from napari_tta.io.scan import Scan
from napari_tta.io.units import convert_length
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.intensity import Levelling, Scaling, model_channels, scaled_by_slice
from napari_tta.preprocessing.resampling import area_resize, interpolate, nearest_along, spline_resize

Extent = tuple[tuple[float, float], ...]
"""Where a tile starts and ends along each axis, as shares of the whole image."""

_THICK_SLICES = 3
"""nnU-Net resamples an axis by its nearest slice if its spacing is over so many times the finest."""
_MOST_ZOOM = 32


@dataclass(frozen=True)
class Grid:
    """How an image is cut, turned and resized into samples: the planes or volumes that a network sees.

    On the network's side, arrays have the shape (samples, channels, *working_shape).
    """

    sizes: dict[str, int]
    """Of the image's axes in its own order, without the channels."""
    stacked: str
    """The axes along which samples follow one another."""
    seen: str
    """The axes within a sample."""
    working_shape: tuple[int, ...] = ()
    working_spacing: tuple[float, ...] = ()
    flipped: str = ""
    kept: dict[str, range] = field(default_factory=dict)
    """By axis, where the foreground crop leaves less than all."""
    spline: bool = False
    thick_axis: int | None = None

    @classmethod
    def of(cls, scan: Scan, card: ModelCard) -> Self:
        sizes = {axis: scan.sizes[axis] for axis in scan.grid_axes}
        seen, flipped = _seen_axes(scan, card)
        stacked = "".join(axis for axis in "TZYX" if axis in sizes and axis not in seen)
        grid = cls(sizes, stacked, seen, flipped=flipped, kept=_foreground(scan) if card.crop_foreground else {})
        own = np.array([scan.geometry.step(axis) for axis in seen])
        shape = _working_shape(scan, card, grid.sample_shape, own)
        spacing = own * grid.sample_shape / shape
        spline = card.resampling == "spline"
        thick_axis = _thick_axis(own, spacing) if spline and len(seen) == 3 else None
        return replace(grid, working_shape=shape, working_spacing=tuple(spacing), spline=spline, thick_axis=thick_axis)

    def of_part(self, part: Scan) -> Self:
        """The grid of a crop of this grid's image, at the same scale."""
        grid = replace(self, sizes={axis: part.sizes[axis] for axis in self.sizes}, kept={})
        shape = np.round(np.multiply(grid.sample_shape, self.working_shape) / self.sample_shape).clip(1)
        return replace(grid, working_shape=tuple(map(int, shape)))

    def working(self) -> "Grid":
        """The grid of an image that is the network's input itself."""
        sizes = dict(zip(self.stacked + self.seen, self.stack_shape + self.working_shape, strict=True))
        return Grid(sizes, self.stacked, self.seen, self.working_shape, self.working_spacing)

    @property
    def across(self) -> str:
        """The axis along which a volume is cut into planes, or none."""
        return self.stacked.replace("T", "")

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return tuple(len(self._positions(axis)) for axis in self.stacked)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(len(self._positions(axis)) for axis in self.seen)

    def samples(self, scan: Scan) -> np.ndarray:
        """The scan as (samples, *sample_shape, channels)."""
        data = scan.expanded(self.stacked + self.seen + "C")[self._box]
        return data.reshape(math.prod(self.stack_shape), *self.sample_shape, data.shape[-1])

    def to_network(self, scan: Scan, card: ModelCard, scaling: Scaling | Levelling | None = None) -> Tensor:
        """The network's input. A part of an image is given the `scaling` that was measured on the whole."""
        check_size((*self.stack_shape, *self.working_shape), "At its working size, the image")
        return self.resized(self._scaled(scan, card.without_auto(), scaling), card)

    def resized(self, scaled: np.ndarray, card: ModelCard) -> Tensor:
        """The network's input, from `samples` whose values have been scaled."""
        values, shape = np.moveaxis(scaled, -1, 1), self.working_shape
        resized = spline_resize(values, shape, self.thick_axis) if self.spline else area_resize(values, shape)
        samples = torch.from_numpy(resized).expand(-1, card.image_channels, *shape)
        return self._with_neighbours(samples, card.context_slices) if card.context_slices else samples

    def _scaled(self, scan: Scan, card: ModelCard, scaling: Scaling | Levelling | None) -> np.ndarray:
        if card.scales_each_slice:
            return self.samples(scaled_by_slice(scan, card, self.across or "Z"))
        if isinstance(scaling, Scaling) or not card.is_robust:
            values = model_channels(self.samples(scan), card, rgb=scan.rgb)
            if not isinstance(scaling, Scaling):
                scaling = Scaling.fitted(values, card, scan.data.dtype, rgb=scan.rgb)
            return scaling.apply(values)
        values = model_channels(scan.expanded("TZYXC"), card, rgb=scan.rgb)
        (scaling or Levelling.fitted(values, card, scan)).apply(values)
        axes = "".join(axis for axis in "TZYX" if axis in self.stacked + self.seen) + "C"
        values = values[tuple(slice(None) if axis in axes else 0 for axis in "TZYXC")]
        return np.ascontiguousarray(self.samples(Scan(values, axes)))

    def _with_neighbours(self, samples: Tensor, reach: int) -> Tensor:
        """Each plane's channels between those of the slices before and after it. Time points are no neighbours."""
        depth = self.stack_shape[-1] if self.across else 1
        padded = samples.unflatten(0, (-1, depth))[:, torch.arange(-reach, depth + reach).clamp(0, depth - 1)]
        # Overlapping views, so that a volume is held once.
        return padded.unfold(1, 2 * reach + 1, 1).movedim(-1, 2).flatten(2, 3).flatten(0, 1)

    def to_sample_shape(self, maps: Tensor) -> Tensor:
        if self.thick_axis is not None:
            maps = nearest_along(maps, self.thick_axis, self.sample_shape)
        return interpolate(maps, self.sample_shape)

    def score_to_sample_shape(self, probability: Tensor) -> Tensor:
        """One class's map. It is in proportion to the other classes', but with `spline` they no longer sum to 1."""
        if not self.spline or self.working_shape == self.sample_shape:
            return self.to_sample_shape(probability)
        return self.to_sample_shape(probability.clamp_min(1e-30).log()).exp_()  # nnU-Net interpolates logits.

    def probabilities_to_sample_shape(self, foreground: Tensor) -> Tensor:
        """Of a model with one foreground class."""
        score = self.score_to_sample_shape(foreground)
        return score / (score + self.score_to_sample_shape((1 - foreground).clamp_min(1e-7))) if self.spline else score

    def to_image(self, samples: np.ndarray, outside: float = 0) -> np.ndarray:
        """From (samples, *sample_shape) to the image's own grid."""
        order, data = self.stacked + self.seen, samples.reshape(*self.stack_shape, *self.sample_shape)
        if self.kept or self.flipped:
            whole = np.full([self.sizes[axis] for axis in order], outside, data.dtype)
            whole[self._box], data = data, whole
        return data.transpose([order.index(axis) for axis in self.sizes])

    def to_stack(self, values: np.ndarray) -> np.ndarray:
        """From one number for each sample to the image's stacked axes, with NaN where it was cropped."""
        whole = np.full([self.sizes[axis] for axis in self.stacked], np.nan)
        whole[self._box[: len(self.stacked)]] = values.reshape(self.stack_shape)
        return whole

    def locate(self, sample: int, corner: np.ndarray) -> np.ndarray:
        """From a pixel's corner on the working grid to image coordinates, in which pixels' centres are whole."""
        within = corner * np.divide(self.sample_shape, self.working_shape) - 0.5
        place = dict(zip(self.stacked + self.seen, [*np.unravel_index(sample, self.stack_shape), *within], strict=True))
        return np.array([self._positions(axis).start + self._positions(axis).step * place[axis] for axis in self.sizes])

    def _positions(self, axis: str) -> range:
        return self.kept.get(axis, range(self.sizes[axis]))[:: -1 if axis in self.flipped else 1]

    @property
    def _box(self) -> tuple[slice, ...]:
        along = map(self._positions, self.stacked + self.seen)
        return tuple(slice(part.start, None if part.stop < 0 else part.stop, part.step) for part in along)


def _seen_axes(scan: Scan, card: ModelCard) -> tuple[str, str]:
    """The axes that the network sees, in its order; and those of them that it sees reversed."""
    is_volume = scan.sizes.get("Z", 1) > 1
    if card.dimensions == 3 and not is_volume:
        raise TTAError(f"The model is 3D, but the image has no Z axis with several slices (its axes: {scan.axes}).")
    own, flipped = oriented_axes(scan, card.orientation if is_volume else None)
    order = card.axis_order.replace("stored", "XYZ" if scan.geometry.is_oriented else scan.axes)
    seen = "".join(own[axis] for axis in order if axis in own)
    if card.dimensions == 3:
        return seen, flipped
    across = own[(set("ZYX") - set(card.plane)).pop()] if is_volume and card.plane != "auto" else slicing_axis(scan)
    return seen.replace(across, ""), flipped


def _foreground(scan: Scan) -> dict[str, range]:
    filled, kept = np.asarray(scan.data) != 0, {}
    for index, axis in enumerate(scan.axes):
        found = np.flatnonzero(filled.any(axis=tuple(other for other in range(filled.ndim) if other != index)))
        if axis in "ZYX" and found.size:
            kept[axis] = range(found[0], found[-1] + 1)
    return kept


def _working_shape(scan: Scan, card: ModelCard, shape: tuple[int, ...], spacing: np.ndarray) -> tuple[int, ...]:
    if isinstance(card.size, int):
        return (card.size,) * len(shape)
    if not card.spacing:
        return zoomed_shape(shape, card.zoom or 1, spacing)
    unit = scan.geometry.unit
    if not (unit or scan.geometry.is_oriented) and (spacing == 1).all() and set(card.spacing) != {1}:
        raise TTAError(
            "The model works at a fixed spacing, but the image has none: give it one, or use the size native."
        )
    zoom = spacing * (convert_length(1, unit, "mm") if unit else 1) / card.spacing
    if unit and card.resampling == "spline":
        # nnU-Net's plans hold the numbers of its training files without their unit, and 1 if the files had none.
        in_units = [zoom * convert_length(1, "mm", other) for other in ("mm", "µm", "nm")]
        zoom = min(in_units, key=lambda one: np.abs(np.log(one)).max())
        if set(card.spacing) == {1} and zoom is not in_units[0]:
            return shape
    if np.abs(np.log(zoom)).max() > math.log(_MOST_ZOOM):
        raise TTAError(f"The image's spacing is more than {_MOST_ZOOM} times off the model's, {card.spacing} mm.")
    return tuple(max(1, round(length)) for length in zoom * shape)


def zoomed_shape(shape: Sequence[int], zoom: float, spacing: Sequence[float] | np.ndarray) -> tuple[int, ...]:
    """A volume's thick slices stay as they are."""
    thick = _thick_axis(np.array(spacing)) if len(shape) == 3 else None
    return tuple(length if axis == thick else max(1, round(zoom * length)) for axis, length in enumerate(shape))


def _thick_axis(*spacings: np.ndarray) -> int | None:
    for spacing in spacings:
        if spacing.max() > _THICK_SLICES * spacing.min():
            return int(spacing.argmax()) if (spacing == spacing.max()).sum() == 1 else None
    return None
