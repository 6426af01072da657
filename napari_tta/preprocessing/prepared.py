"""An image, or a region of one, made ready for a network."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor

from napari_tta.errors import TTAError
from napari_tta.io.limits import check_size
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.grid import Extent, Grid
from napari_tta.preprocessing.intensity import Scaling, model_channels
from napari_tta.preprocessing.tuning import REFERENCE_SIDE, REGION_CONTEXT_TILES

_LEAST_REGION_SIDE = 32
"""In working pixels: twice the stride of a usual U-Net."""

Box = dict[str, range]


@dataclass(frozen=True, eq=False)
class PreparedImage:
    """A scan in memory, together with the network's input that was made from it."""

    scan: Scan
    grid: Grid
    samples: Tensor
    """The network's input: (samples, channels, *working shape), float32, on the CPU."""
    box: Box = field(default_factory=dict)
    """Of a region: where it lies in its image."""
    extent: Extent | None = None
    """Of a region: the same, as shares of the whole image."""
    context: tuple[Tensor, tuple[Extent, ...]] | None = None
    """Of a region: tiles from all over its image, and where they lie. They give it the whole's statistics."""

    def is_like(self, other: "PreparedImage") -> bool:
        """Whether both give the network the same input, and put its output in the same place."""
        tensors = [(one.samples, one.context[0] if one.context else one.samples) for one in (self, other)]
        same_place = self.scan.geometry.coincides_with(other.scan.geometry) and self.scan.axes == other.scan.axes
        return same_place and (self.grid, self.box) == (other.grid, other.box) and all(map(torch.equal, *tensors))


def prepare(scan: Scan, card: ModelCard, region: Sequence[slice] | None) -> PreparedImage:
    """Of lazy data, a region reads only its own chunks and those under a few tiles."""
    box = _checked_box(scan, region or [])
    if all(len(part) == scan.sizes[axis] for axis, part in box.items()):
        check_size(scan.data.shape, "The image")
        scan = scan.cropped({})
        grid = Grid.of(scan, card)
        return PreparedImage(scan, grid, grid.to_network(scan, card))

    check_size([len(part) for part in box.values()], "The region")
    whole, part = Grid.of(scan, card.changed(crop_foreground=False)), scan.cropped(box)
    tiles = [(tile, scan.cropped(tile)) for tile in _context_boxes(whole, card)]
    if isinstance(scan.data, np.ndarray):
        basis = scan.expanded("TZYXC")
    else:
        pieces = [one.expanded("TZYXC") for one in (part, *(tile for _, tile in tiles))]
        basis = np.concatenate([piece.reshape(-1, piece.shape[-1]) for piece in pieces])
    scaling = Scaling.fitted(model_channels(basis, card, rgb=scan.rgb), card, scan.data.dtype, rgb=scan.rgb)
    context = torch.cat([_samples_in(tile, scan, whole, card, scaling) for tile, _ in tiles])
    samples = _samples_in(box, scan, whole, card, scaling)
    extents = tuple(_extent(whole, tile) for tile, _ in tiles)
    return PreparedImage(part, whole.of_part(part), samples, box, _extent(whole, box), (context, extents))


def _samples_in(box: Box, scan: Scan, whole: Grid, card: ModelCard, scaling: Scaling) -> Tensor:
    """The network's input for a part of the scan, whose neighbouring slices may lie outside that part."""
    axis, reach = whole.across, card.context_slices
    if not (axis and reach):
        part = scan.cropped(box)
        return whole.of_part(part).to_network(part, card, scaling)
    inner = box[axis]
    outer = range(max(0, inner.start - reach), min(scan.sizes[axis], inner.stop + reach))
    part = scan.cropped(box | {axis: outer})
    volumes = whole.of_part(part).to_network(part, card, scaling).unflatten(0, (-1, len(outer)))
    skipped = outer.stop - inner.stop if axis in whole.flipped else inner.start - outer.start
    return volumes[:, skipped : skipped + len(inner)].flatten(0, 1)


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


def _context_boxes(whole: Grid, card: ModelCard) -> list[Box]:
    """Tiles that are spread evenly over the image, without a look at its data."""
    sides = dict.fromkeys(whole.stacked, 1)
    wanted = card.patch or [REFERENCE_SIDE[card.dimensions]] * card.dimensions
    for axis, side, working in zip(whole.seen, wanted, whole.working_shape, strict=True):
        sides[axis] = min(whole.sizes[axis], round(side * whole.sizes[axis] / working))
    places = (qmc.Halton(len(sides), scramble=False).random(REGION_CONTEXT_TILES) + 0.5 / REGION_CONTEXT_TILES) % 1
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
