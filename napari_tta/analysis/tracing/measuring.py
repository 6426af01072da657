"""Trace and measure a mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_tta.analysis.series import MaskSeries
from napari_tta.analysis.tracing import inputs
from napari_tta.analysis.tracing.field import field_of_view, within_rim
from napari_tta.analysis.tracing.pixels import PixelSet, nonzero_indices
from napari_tta.analysis.tracing.result import Tracing
from napari_tta.analysis.tracing.traces import Frame, Trace
from napari_tta.errors import TTAError
from napari_tta.io.labels import is_binary

_MOST_CLASSES = 1000
_FEW_CLASSES = 8


def trace(
    mask: Any,
    spacing: float | Sequence[float] | None = None,
    *,
    unit: str | None = None,
    axes: str | None = None,
    image: Any = None,
    root: Any = "soma",
    region: Any = None,
    labels: Sequence[int] | None = None,
    tubular: bool | None = None,
) -> Tracing:
    """Trace the centrelines of a mask, and measure each of its classes at each time point.

    Args:
        mask: An array or a file, in which 0 is background and each other whole number a class.
        spacing: The size of a pixel along each axis of space, in the array's order. A file brings its own.
        unit: The spacing's, such as "um" or "mm".
        axes: A letter of TZYX for each axis. An array is taken for YX, ZYX or TZYX.
        image: The array or file under the mask. Diameters then come from its intensities, and a round field of
            view is found in it.
        root: A point in array coordinates or a list of them, "soma" to find cell bodies, or None.
        region: An array that is true where the mask is to be measured.
        labels: The classes to measure; by default all.
        tubular: Whether the classes are tubes; by default each is judged by its shape.
    """
    scan = inputs.mask_scan(mask, spacing, unit, axes)
    series = MaskSeries.of(scan)
    unit, notes = inputs.unit_of(series)
    if "Z" in series.axes and "Z" not in scan.geometry.spacing:
        notes.append("The distance between slices is not known, and was taken to be a pixel's width.")
    roots = None if isinstance(root, str) and root == "soma" else inputs.root_points(root, scan, series)
    images = [None] * len(series.masks) if image is None else inputs.channels_of(image, scan)
    regions = [None] * len(series.masks) if region is None else inputs.regions_of(region, scan)
    classes = [_classes(*pair) for pair in zip(series.masks, regions, strict=True)]
    labels = list(labels if labels is not None else sorted({label for found in classes for label in found})) or [1]
    traces = []
    for time, (plane, channels, inside, found) in enumerate(zip(series.masks, images, regions, classes, strict=True)):
        field = interior = inside
        if channels is not None and plane.ndim == 2 and (lit := field_of_view(channels, plane)) is not None:
            within = True if inside is None else inside
            if (lit & within).any():
                field, interior = lit & within, within_rim(lit) & within
                notes.append("Densities are over the round field of view, without the picture's dark corners.")
        size = plane.size if field is None else int(np.count_nonzero(field))
        frame = Frame(time, np.array(series.spacing), unit, size, interior, channels)
        for label in labels:
            pixels = PixelSet.at(found.get(label, np.empty(0, int)), plane.shape)
            traces.append(Trace(pixels, label, frame, roots, tubular))
    if lumps := sorted({one.label for one in traces if not one.is_tubular}):
        notes.append(f"Not shaped like tubes, and so measured by size alone: label {', '.join(map(str, lumps))}.")
    return Tracing(traces, scan.axes, series.axes, unit, list(dict.fromkeys(notes)))


def _classes(mask: np.ndarray, region: np.ndarray | None) -> dict[int, np.ndarray]:
    """The sorted flat indices of each label's pixels."""
    indices = nonzero_indices(mask)
    if region is not None:
        indices = indices[region.flat[indices]]
    values = mask.flat[indices]
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all():
        raise TTAError("A mask holds whole numbers, but this has others: if it is a probability map, threshold it.")
    changes = np.flatnonzero(values[1:] != values[:-1])
    labels = np.unique(np.r_[values[:1], values[changes + 1]])
    if len(labels) and is_binary(set(labels.tolist())):
        return {int(labels[-1]): indices}
    is_speckled = len(labels) > _FEW_CLASSES and 4 * np.count_nonzero(np.diff(indices)[changes] == 1) > len(indices)
    if is_speckled or len(labels) > _MOST_CLASSES:
        raise TTAError(
            f"This has {len(labels):,} different values, and looks like an image or a map of objects. "
            f"A mask has a value for each class, and at most {_MOST_CLASSES:,}."
        )
    return {int(label): indices[values == label] for label in labels}
