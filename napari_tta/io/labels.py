"""Label images as people really save them, read as one whole number for each pixel."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from scipy import ndimage

from napari_tta.errors import TTAError
from napari_tta.io.axes import with_axes
from napari_tta.io.files import only_image
from napari_tta.io.geometry import Geometry
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.tuning import JPEG_COLOUR_NOISE, LEAST_SHARE_ON_SLOPES, LEAST_WHITE, MOST_SHARE_OF_FLAT_GREY

MOST_CLASSES = 128
WHITES = frozenset({1, 254, 255, 65535})
"""What programs write for the foreground of a black-and-white mask."""

_JPEG = (".jpg", ".jpeg")


def read_labels(path: Path) -> Scan:
    """Black and white with grey edges or with the noise of compression comes back as 0 and 255."""
    scan = only_image(path).read(as_labels=True).in_memory()
    if "C" in scan.axes:
        scan = scan.on_grid(_without_colour(scan.arranged("C" + scan.grid_axes).data[: 3 if scan.rgb else None], path))
    if scan.data.dtype == bool:
        return scan.on_grid(scan.data.astype(np.uint8))
    if scan.data.dtype.kind == "u" and not scan.geometry.is_oriented and _is_blended(scan.data, path):
        return scan.on_grid(_black_and_white(scan.data, path))
    return scan


def foreground_values(masks: Iterable[Scan]) -> set[int]:
    """Of all these masks. Where each is black and white, the largest of their whites stands for all."""
    each = []
    for mask in masks:
        values = np.unique(mask.data)
        if len(values) > MOST_CLASSES or (values < 0).any() or (values % 1 != 0).any():
            raise TTAError(
                f"{mask.path.name if mask.path else 'A label'} is not a mask of at most {MOST_CLASSES} whole numbers "
                f"from 0 up: it has {len(values)} values from {values[0]:g} to {values[-1]:g}."
            )
        each.append(set(map(int, values)) - {0})
    found = set[int]().union(*each)
    return {max(found)} if found and found <= WHITES and all(map(is_binary, each)) else found


def is_binary(values: set[int]) -> bool:
    return len(values) <= 1 or values == {254, 255}


def aligned_with(labels: Scan, image: Scan) -> Scan:
    """Labels that cover the image's voxels in another order, in the image's order. Any other place is refused."""
    own, wanted = labels.geometry, image.geometry
    if not (own.is_oriented and wanted.is_oriented) or own.coincides_with(wanted):
        return labels
    if labels.axes.startswith("XYZ"):
        turns = io_orientation(np.linalg.pinv(wanted.affine) @ own.affine)
        if not np.isnan(turns).any():
            affine = own.affine @ inv_ornt_aff(turns, labels.data.shape)
            if Geometry.from_affine(affine, wanted.spacing, None, None).coincides_with(wanted):
                return replace(labels, data=apply_orientation(labels.data, turns), geometry=wanted)
    names = " and ".join(scan.path.name for scan in (image, labels) if scan.path)
    raise TTAError(f"{names} have different affines, so their voxels do not coincide: resample one onto the other.")


def in_order_of(mask: Scan, other: Scan) -> Scan:
    """With its axes in the order of `other`, an image or a mask, since formats differ in that.

    Where that does not make the shapes agree, the order stays as it is.
    """
    try:
        own, wanted = (with_axes(scan, None, channels=1) for scan in (mask, other))
    except TTAError:
        return mask
    shape = tuple(wanted.sizes[axis] for axis in wanted.grid_axes)
    fits = all(wanted.sizes.get(axis, 1) == size for axis, size in own.sizes.items()) and own.data.size == math.prod(
        shape
    )
    # A guess does not overrule two arrays of one shape.
    is_guess = UNKNOWN_AXIS in mask.axes + other.axes and mask.data.shape == shape
    if "C" in own.axes or not fits or is_guess:
        return mask
    data = own.arranged("".join(dict.fromkeys(wanted.grid_axes + own.axes))).data
    return replace(own, data=data.reshape(shape), axes=wanted.grid_axes)


def _without_colour(channels: np.ndarray, path: Path) -> np.ndarray:
    """From (channels, *shape), if that is grey, or black and one colour."""
    brightest = channels.max(axis=0)
    if (brightest - channels.min(axis=0)).max() <= JPEG_COLOUR_NOISE * (path.suffix.lower() in _JPEG):
        return brightest
    painted = channels[:, brightest > 0]
    if (painted == painted[:, :1]).all():
        return np.where(brightest > 0, np.uint8(255), np.uint8(0))
    raise TTAError(f"{path.name} is in several colours, but labels need one number for each pixel.")


def _is_blended(data: np.ndarray, path: Path) -> bool:
    """Classes are plateaus. The greys of a smoothed edge, and noise, mostly lie beside a brighter pixel."""
    values = np.unique(data)
    if path.suffix.lower() in _JPEG:
        return len(values) > 2 or 0 < values[-1] < LEAST_WHITE
    if len(values) < 5 or values[-1] < LEAST_WHITE or 255 < values[-1] < 65535:
        return False
    between = (data > values[0]) & (data < values[-1])
    on_slopes = ndimage.maximum_filter(data, 3, axes=(-2, -1))[between] > data[between]
    return bool(on_slopes.mean() > LEAST_SHARE_ON_SLOPES)


def _black_and_white(data: np.ndarray, path: Path) -> np.ndarray:
    highest = int(data.max())
    # Compression overshoots a white that is not the brightest value.
    white = highest if highest in WHITES else float(np.median(data[data >= highest / 2]))
    lowest_near, highest_near = (
        one(data, 3, axes=(-2, -1)) for one in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    flat_grey = (lowest_near > 0.15 * white) & (highest_near < 0.85 * white) & (highest_near - lowest_near < white / 8)
    mask = data >= white / 2
    if white < LEAST_WHITE or flat_grey.sum() > MOST_SHARE_OF_FLAT_GREY * mask.sum():
        raise TTAError(
            f"{path.name} is not a mask: it is not black and white, and smoothing or compression has blended its "
            "values. Save labels as PNG or TIFF, without resizing them."
        )
    return mask * np.uint8(255)
