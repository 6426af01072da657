"""What a caller hands to `trace`, checked and put on the mask's grid."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_tta.analysis.series import MaskSeries
from napari_tta.analysis.tracing.headers import PIXELS, UNNAMED
from napari_tta.errors import TTAError, explained
from napari_tta.io.axes import with_axes
from napari_tta.io.files import read_image
from napari_tta.io.labels import aligned_with, read_labels
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.units import length_unit


def mask_scan(mask: Any, spacing: Any, unit: str | None, axes: str | None) -> Scan:
    """With every axis named, and with the spacing and unit that the caller states in place of the file's."""
    if isinstance(mask, str | PathLike):
        mask = read_labels(Path(mask).expanduser())
    scan = mask if isinstance(mask, Scan) else Scan(mask, UNKNOWN_AXIS * np.ndim(mask))
    scan = replace(scan, data=np.asarray(scan.data))
    shape = scan.data.shape
    if not 2 <= len(shape) <= 4 or not scan.data.size or scan.data.dtype.kind not in "buif":
        raise TTAError(f"A mask is 2 to 4 axes of numbers, but this has shape {shape} and type {scan.data.dtype}.")
    if scan.axes == 3 * UNKNOWN_AXIS and shape[-1] in (3, 4) and shape[0] > 4 and not axes and np.size(spacing) < 3:
        raise TTAError(f"A mask of shape {shape} may be in colour: pass one channel of it, or name its axes.")
    unnamed = [axis for axis in "TZYX" if axis not in scan.axes]
    guessed = "".join(unnamed.pop() if axis == UNKNOWN_AXIS else axis for axis in scan.axes[::-1])[::-1]
    scan = with_axes(scan, axes or guessed, channels=1)
    if "C" in scan.axes:
        raise TTAError(f"A mask has no channels, so its axes cannot be {scan.axes}.")
    geometry = scan.geometry
    if spacing is not None:
        spatial = scan.axes.replace("T", "")
        with explained("Cannot use the spacing"):
            steps = np.array(spacing, float)
        if steps.shape not in ((), (len(spatial),)) or not (np.isfinite(steps) & (steps > 0)).all():
            hint = ' For a series of planes, pass axes="TYX".' * (steps.shape == (2,) and scan.axes == "ZYX")
            raise TTAError(f"The spacing needs a number above 0 for each of the axes {spatial}, not {spacing}.{hint}")
        steps = np.broadcast_to(steps, len(spatial))
        geometry = replace(geometry, spacing=dict(zip(spatial, steps.tolist(), strict=True)), unit=None)
    if unit is not None:
        if not length_unit(unit):
            raise TTAError(f"{unit!r} is not a unit of length such as nm, um or mm.")
        if spacing is None and (geometry.unit not in (None, length_unit(unit)) or "X" not in geometry.spacing):
            raise TTAError(f"To measure in {unit}, also give the spacing in {unit}.")
        geometry = replace(geometry, unit=length_unit(unit))
    return replace(scan, geometry=geometry)


def unit_of(series: MaskSeries) -> tuple[str, list[str]]:
    """With a note if it is no unit of length."""
    if series.unit:
        return series.unit, []
    if series.spacing[-1] == 1:
        return PIXELS, ["No pixel size in a unit of length is known, so the measures are in pixels."]
    return UNNAMED, ["The spacing has no stated unit, so the measures are in whichever it was given in."]


def channels_of(image: Any, mask: Scan) -> list[np.ndarray]:
    """For each time point, (channels, *shape) on the grid that is traced."""
    if isinstance(image, str | PathLike):
        image = read_image(Path(image).expanduser())
    if isinstance(image, Scan):
        image = aligned_with(image.in_memory(), mask)
        image = (image.arranged("C" + mask.axes) if sorted(image.grid_axes) == sorted(mask.axes) else image).data
    image, shape = np.asarray(image), mask.data.shape
    if image.shape == shape:
        image = image[None]
    extra = [axis for axis in range(image.ndim) if image.shape[:axis] + image.shape[axis + 1 :] == shape]
    if not extra or image.dtype.kind not in "buif":
        raise TTAError(f"The image has shape {image.shape}, which is not the mask's {shape}, with or without channels.")
    if image.dtype == np.float16:
        image = image.astype(np.float32)
    series = MaskSeries.of(mask)
    channels = replace(mask, data=np.moveaxis(image, extra[0], 0), axes="C" + mask.axes)
    flat = "".join(axis for axis in "ZYX" if axis not in series.axes)
    return list(channels.expanded(flat + "TC" + series.axes)[(0,) * len(flat)])


def regions_of(region: Any, mask: Scan) -> np.ndarray:
    """(time points, *shape). A region that lacks the mask's first axes is the same along them."""
    with explained(f"The region does not fit a mask of shape {mask.data.shape}"):
        regions = MaskSeries.of(mask.on_grid(np.broadcast_to(np.asarray(region, bool), mask.data.shape))).masks
    if not regions.any(axis=tuple(range(1, regions.ndim))).all():
        raise TTAError("The region holds no pixel of the mask, or none at some time point.")
    return regions


def root_points(root: Any, mask: Scan, series: MaskSeries) -> np.ndarray:
    """(roots, axes) in the spacing's unit, from array coordinates with or without the time."""
    with explained('The root must be "soma", None, a point or a list of points'):
        points = np.atleast_2d(np.array([] if root is None else root, float))
    if not points.size:
        return np.empty((0, len(series.axes)))
    axes = mask.axes if points.shape[-1] == len(mask.axes) else mask.axes.replace("T", "")
    sizes = np.array([mask.sizes[axis] for axis in axes])
    if points.shape[1:] != sizes.shape or not ((points >= -0.5) & (points <= sizes - 0.5)).all():
        raise TTAError(f"The root {root} is not a point within the mask, whose shape is {mask.data.shape}.")
    return points[:, [axes.index(axis) for axis in series.axes]] * series.spacing
