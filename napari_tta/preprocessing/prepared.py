"""An image, or a region of one, made ready for a network."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import ndimage
from scipy.stats import qmc
from torch import Tensor

from napari_tta.errors import TTAError
from napari_tta.io.limits import check_size
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.grid import Extent, Grid
from napari_tta.preprocessing.intensity import Levelling, Scaling, model_channels, scaled_by_slice
from napari_tta.preprocessing.tuning import REFERENCE_SIDE, REGION_CONTEXT_TILES

_LEAST_REGION_SIDE = 32
"""In working pixels: twice the stride of a usual U-Net."""

Box = dict[str, range]


@dataclass(frozen=True, eq=False)
class PreparedImage:
    """A scan in memory, together with the network's input that was made from it."""

    scan: Scan
    card: ModelCard
    """The card by which it was prepared, without any `auto`."""
    grid: Grid
    samples: Tensor
    """The network's input: (samples, channels, *working shape), float32, on the CPU."""
    levelling: Levelling | None
    """What a robust normalisation measured."""
    box: Box = field(default_factory=dict)
    """Of a region: where it lies in its image."""
    extent: Extent | None = None
    """Of a region: the same, as shares of the whole image."""
    context: tuple[Tensor, tuple[Extent, ...]] | None = None
    """Of a region: tiles from all over its image, and where they lie. They give it the whole's statistics."""

    def padding(self) -> np.ndarray | None:
        """On the mask's grid, the areas of zeros that are no part of the picture, as stitching leaves them."""
        if not (self.levelling and all(levels.padded for _, levels in self.levelling.groups)):
            return None
        axes, zero = self.scan.grid_axes, self.scan.data == 0
        zero = zero.all(axis=self.scan.axes.index("C")) if "C" in self.scan.axes else zero
        # A dead pixel or a dead column is no area, and must not cut a structure.
        return ndimage.grey_opening(zero, [3 if axis in "YX" else 1 for axis in axes]) if zero.any() else None

    def is_like(self, other: "PreparedImage") -> bool:
        """Whether both give the network the same input, and put its output in the same place."""
        tensors = [(one.samples, one.context[0] if one.context else one.samples) for one in (self, other)]
        same_place = self.scan.geometry.coincides_with(other.scan.geometry) and self.scan.axes == other.scan.axes
        return same_place and (self.grid, self.box) == (other.grid, other.box) and all(map(torch.equal, *tensors))


def prepare(scan: Scan, card: ModelCard, region: Sequence[slice] | None) -> PreparedImage:
    """Of lazy data, a region reads only its own chunks and those under a few tiles."""
    box, card = _checked_box(scan, region or []), card.without_auto()
    if all(len(part) == scan.sizes[axis] for axis, part in box.items()):
        check_size(scan.data.shape, "The image")
        scan = scan.cropped({})
        grid, levelling = Grid.of(scan, card), _levelling(scan, card)
        return PreparedImage(scan, card, grid, grid.to_network(scan, card, levelling), levelling)

    check_size([len(part) for part in box.values()], "The region")
    whole, part = Grid.of(scan, card.changed(crop_foreground=False)), scan.cropped(box)
    tiles = spread_boxes(whole, context_sides(whole, card), REGION_CONTEXT_TILES)
    if isinstance(scan.data, np.ndarray):
        scaling = _levelling(scan, card) or pooled_scaling([scan], card)
    else:
        scaling = pooled_scaling([part, *map(scan.cropped, tiles)], card)
    context = torch.cat([_samples_in(tile, scan, whole, card, scaling) for tile in tiles])
    samples, extents = _samples_in(box, scan, whole, card, scaling), tuple(_extent(whole, tile) for tile in tiles)
    levelling = scaling if isinstance(scaling, Levelling) else None
    return PreparedImage(
        part, card, whole.of_part(part), samples, levelling, box, _extent(whole, box), (context, extents)
    )


def _levelling(scan: Scan, card: ModelCard) -> Levelling | None:
    if not card.is_robust or card.scales_each_slice:
        return None
    return Levelling.fitted(model_channels(scan.expanded("TZYXC"), card, rgb=scan.rgb), card, scan)


def pooled_scaling(parts: Sequence[Scan], card: ModelCard) -> Scaling | Levelling:
    """Measured on parts of one image together."""
    scan, values = parts[0], [model_channels(part.expanded("TZYXC"), card, rgb=part.rgb) for part in parts]
    if card.is_robust:
        return Levelling.pooled(values, card, scan)
    basis = values[0] if len(parts) == 1 else np.concatenate([one.reshape(-1, one.shape[-1]) for one in values])
    return Scaling.fitted(basis, card, scan.data.dtype, rgb=scan.rgb)


def _samples_in(box: Box, scan: Scan, whole: Grid, card: ModelCard, scaling: Scaling | Levelling) -> Tensor:
    """The network's input for a part of the scan, whose neighbouring slices may lie outside that part."""
    outer = with_neighbours(box, whole, card)
    if card.scales_each_slice:  # A part of a slice is scaled by all of that slice.
        across = whole.across or "Z"
        slices = {axis: along for axis, along in outer.items() if axis in ("T", across)}
        scan = scaled_by_slice(scan.cropped(slices), card, across)
        part = scan.cropped({axis: along for axis, along in outer.items() if axis not in slices})
        grid = whole.of_part(part)
        return without_neighbours(grid.resized(grid.samples(part), card), box, outer, whole)
    part = scan.cropped(outer)
    samples = whole.of_part(part).to_network(part, card, scaling.within(outer))
    return without_neighbours(samples, box, outer, whole)


def with_neighbours(box: Box, whole: Grid, card: ModelCard) -> Box:
    """The box with those slices around it that the network also sees."""
    axis, reach = whole.across, card.context_slices
    if not axis:
        return box
    return box | {axis: range(max(0, box[axis].start - reach), min(whole.sizes[axis], box[axis].stop + reach))}


def without_neighbours(samples: Tensor, box: Box, outer: Box, whole: Grid) -> Tensor:
    """Of the samples of the outer box, those that lie in the box."""
    if outer == box:
        return samples
    inner, around = box[whole.across], outer[whole.across]
    skipped = around.stop - inner.stop if whole.across in whole.flipped else inner.start - around.start
    return samples.unflatten(0, (-1, len(around)))[:, skipped : skipped + len(inner)].flatten(0, 1)


def widened(region: Sequence[slice], scan: Scan, card: ModelCard) -> list[slice]:
    """A region that gives the network enough to go on along every axis that it sees."""
    whole, box = Grid.of(scan, card.changed(crop_foreground=False)), _checked_box(scan, region)
    for axis, working in zip(whole.seen, whole.working_shape, strict=True):
        length = whole.sizes[axis]
        side = min(length, max(len(box[axis]), round(_LEAST_REGION_SIDE * length / working)))
        start = min(max(0, box[axis].start - (side - len(box[axis])) // 2), length - side)
        box[axis] = range(start, start + side)
    return [slice(part.start, part.stop) for part in box.values()]


def _checked_box(scan: Scan, region: Sequence[slice]) -> Box:
    axes = scan.grid_axes
    if len(region) > len(axes) or not all(isinstance(part, slice) and part.step in (None, 1) for part in region):
        raise TTAError(f"A region is a plain slice for each of the axes {axes}, not {region}.")
    parts = [*region, *[slice(None)] * (len(axes) - len(region))]
    box = {axis: range(scan.sizes[axis])[part] for axis, part in zip(axes, parts, strict=True)}
    if region and not all(box.values()):
        raise TTAError("The region lies outside the image.")
    return box


def context_sides(whole: Grid, card: ModelCard) -> list[int]:
    """In the image's pixels, of a tile that stands for it."""
    wanted = card.patch or [REFERENCE_SIDE[card.dimensions]] * card.dimensions
    along = zip(whole.sample_shape, wanted, whole.working_shape, strict=True)
    return [round(side * length / working) for length, side, working in along]


def spread_boxes(whole: Grid, shape: Sequence[int], count: int) -> list[Box]:
    """Up to so many parts of single samples, spread evenly over the image without a look at its data."""
    sides = dict.fromkeys(whole.stacked, 1)
    sides |= {axis: min(whole.sizes[axis], side) for axis, side in zip(whole.seen, shape, strict=True)}
    places = (qmc.Halton(len(sides), scramble=False).random(count) + 0.5 / count) % 1
    starts = {
        tuple(int(share * (whole.sizes[axis] - sides[axis] + 1)) for axis, share in zip(sides, place, strict=True))
        for place in places
    }
    return [
        {axis: range(at, at + sides[axis]) for axis, at in zip(sides, start, strict=True)} for start in sorted(starts)
    ]


def _extent(whole: Grid, box: Box) -> Extent:
    ends = [(box[axis].start / whole.sizes[axis], box[axis].stop / whole.sizes[axis]) for axis in whole.seen]
    return tuple(
        (1 - b, 1 - a) if axis in whole.flipped else (a, b) for axis, (a, b) in zip(whole.seen, ends, strict=True)
    )
