"""Open image files with their axes and calibration."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile

from napari_tta.errors import TTAError
from napari_tta.gui.layers.source import SOURCE_KEY, LayerSource
from napari_tta.io.axes import slicing_axis
from napari_tta.io.files import format_of, image_files, images_in, is_result, split_name
from napari_tta.io.formats import dicom, ome_zarr, picture, tiff
from napari_tta.io.marks import is_marks_file, marks_path
from napari_tta.io.scan import Scan

LayerData = tuple[Any, dict[str, Any], str]

_CONTRAST_PERCENTILES = (0.5, 99.9)
_CONTRAST_PIXELS = 2**20


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Declines what other plugins read better: Zarr, pyramids, photos, and folders that are not one stack."""
    if not isinstance(path, str):
        return None
    file = Path(path)
    module = format_of(file)
    if module is picture:
        return read_layers if is_result(file) else None
    if module is ome_zarr or file.suffix == ".zarr" or (module is tiff and _is_pyramid(file)):
        return None
    return read_layers if module or (file.is_dir() and _is_stack(file)) else None


def read_layers(path: str) -> list[LayerData]:
    """A layer for each image of the file. A mask brings the marks that were saved beside it."""
    file = Path(path).absolute()
    stem, layers = split_name(file)[0], []
    is_mask = stem.endswith("_mask") or is_marks_file(file) or is_result(file)
    for image in images_in(file):
        scan = image.read(as_labels=is_mask)
        as_labels = is_mask and scan.data.dtype.kind in "iu" and not scan.rgb
        layers.append(layer_data(scan, f"{stem}_{image.name}" if image.name else stem, as_labels=as_labels))
    if is_marks_file(file):
        layers[0][1]["metadata"]["overlay"] = "marks"
    elif is_mask and marks_path(file).exists():
        layers += read_layers(str(marks_path(file)))
    return layers


def layer_data(scan: Scan, name: str, *, as_labels: bool = False) -> LayerData:
    """Shown along the array's axes, since napari cannot slice obliquely. The true affine stays in the metadata."""
    # napari shows the last two axes, and lines layers up from the last on. So the acquisition plane comes last, and
    # channels, which a mask lacks, first.
    across, geometry = slicing_axis(scan), scan.geometry
    shown = "T" + across + "ZYX".replace(across, "") + ("C" if scan.rgb else "")
    order = tuple(sorted(range(len(scan.axes)), key=lambda index: shown.find(scan.axes[index])))
    axes = "".join(scan.axes[index] for index in order)
    world = axes[:-1] if scan.rgb else axes
    # napari draws only the machine's own byte order.
    data = scan.data.transpose(order).astype(scan.data.dtype.newbyteorder("="), copy=False)
    oriented = geometry if geometry.is_oriented else None
    source = LayerSource(axes, order, data.shape, oriented, scan.path, name, scan.channel_names)
    options = {
        "name": name,
        "scale": [geometry.step(axis) if axis in "ZYX" else geometry.spacing.get(axis, 1) for axis in world],
        "translate": [geometry.origin.get(axis, 0) for axis in world],
        "units": [geometry.unit if geometry.unit and axis in "ZYX" else "pixel" for axis in world],
        "metadata": {SOURCE_KEY: source} | ({"affine": geometry.affine} if oriented else {}),
    }
    if as_labels:
        return np.require(data, requirements="W"), options, "labels"
    return data, options | {"rgb": scan.rgb, "contrast_limits": None if scan.rgb else _contrast(scan.data)}, "image"


def _contrast(data: Any) -> tuple[float, float] | None:
    """Without the few extreme pixels that would leave the rest dark."""
    if not isinstance(data, np.ndarray) or data.dtype == bool:
        return None
    sample = data.flat[:: data.size // _CONTRAST_PIXELS | 1]
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, _CONTRAST_PERCENTILES) if finite.size else (0, 0)
    return (float(low), float(high)) if low < high else None


def _is_stack(folder: Path) -> bool:
    """Of DICOM files, or of several files whose names differ only in their numbers."""
    with suppress(TTAError):
        files = image_files(folder)
        patterns = {re.sub(r"\d+", "", file.name) for file in files}
        return format_of(files[0]) is dicom or len(files) > len(patterns) == 1
    return False


def _is_pyramid(file: Path) -> bool:
    with suppress(OSError, ValueError), TiffFile(file) as opened:
        return any(series.is_pyramidal for series in opened.series)
    return False
