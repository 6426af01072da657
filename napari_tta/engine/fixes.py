"""Corrections of a step's mask at one place, as marks. The docks import this, so it loads no torch."""

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_tta.analysis import fixes
from napari_tta.analysis.places import Gap
from napari_tta.analysis.series import MaskSeries
from napari_tta.engine.inspection import reach_of
from napari_tta.errors import TTAError
from napari_tta.io.marks import BACKGROUND

if TYPE_CHECKING:
    from napari_tta.engine.step import Step


class Fix(Enum):
    """What the user wants done. The first two need a suspected gap."""

    JOIN = "join"
    DISMISS = "dismiss"
    CUT = "cut"
    DELETE = "delete"


class Stroke(NamedTuple):
    """Pixels of a step's grid, as `np.nonzero` gives them, and the mark that they get."""

    indices: tuple[np.ndarray, ...]
    mark: int


def stroke_for(fix: Fix, step: "Step", mask: np.ndarray, position: np.ndarray, gap: Gap | None) -> Stroke:
    """`position` has a coordinate for every axis of the mask."""
    scan, values = step.image.scan, step.card.mask_values
    series, along = MaskSeries.of(scan.on_grid(mask)), dict(zip(scan.grid_axes, position.round(), strict=True))
    time, spacing = int(along.get("T", 0)), np.array(series.spacing)
    classes, point = series.masks[time], np.array([along[axis] for axis in series.axes], int)
    found, mark = classes != values[0], BACKGROUND
    if fix in (Fix.JOIN, Fix.DISMISS):
        if gap is None:
            raise TTAError("Go to a suspected gap first.")
        if fix is Fix.DISMISS:
            indices = fixes.keeping_open(found, spacing, gap.ends, gap.width)
        else:
            flat = "".join(axis for axis in "ZYX" if axis not in series.axes)
            image = scan.expanded(f"{flat}T{series.axes}C")[(0,) * len(flat)][time]
            indices = fixes.joining(found, image, spacing, gap.ends, gap.width)
            mark = 1 + (values.index(at) if (at := classes[tuple(gap.ends[0].round().astype(int))]) != values[0] else 1)
    elif not ((point >= 0).all() and (point < found.shape).all() and found[tuple(point)]):
        raise TTAError(f"There is no mask here to {fix.value}: point at it first.")
    elif fix is Fix.CUT:
        indices = fixes.cutting(found, spacing, point, 2 * reach_of(step))
    else:
        indices = fixes.piece_at(classes, point)
    by_axis = {"T": np.full(len(indices[0]), time), **dict(zip(series.axes, indices, strict=True))}
    return Stroke(tuple(by_axis.get(axis, 0 * indices[0]) for axis in scan.grid_axes), mark)
