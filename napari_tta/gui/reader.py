"""Open image files with their axes and calibration."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tifffile import TiffFile

from napari_tta.gui.layers.source import SOURCE_KEY, LayerSource
from napari_tta.io.axes import slicing_axis
from napari_tta.io.files import is_result, read_image, split_name
from napari_tta.io.formats import nifti, tiff

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Declines what other plugins read better: Zarr, folders that are no stack of slices, and pyramids."""
    if not isinstance(path, str):
        return None
    file = Path(path)
    if file.is_dir():
        return read_layers if _is_stack(file) else None
    suffix = split_name(file)[1]
    return read_layers if suffix in nifti.SUFFIXES or (suffix in tiff.SUFFIXES and not _is_pyramid(file)) else None


def read_layers(path: str) -> list[LayerData]:
    """Shown along the array's axes, since napari cannot slice obliquely. The true affine stays in the metadata."""
    file = Path(path).absolute()
    scan, name = read_image(file), split_name(file)[0]
    # The acquisition plane comes last, which is the plane that napari shows.
    across, geometry = slicing_axis(scan), scan.geometry
    shown = across + "ZYX".replace(across, "") + ("C" if scan.rgb else "")
    order = tuple(sorted(range(len(scan.axes)), key=lambda index: shown.find(scan.axes[index])))
    axes = "".join(scan.axes[index] for index in order)
    world = axes[:-1] if scan.rgb else axes
    # napari draws only the machine's own byte order.
    data = scan.data.transpose(order).astype(scan.data.dtype.newbyteorder("="), copy=False)
    source = LayerSource(axes, order, data.shape, geometry if geometry.is_oriented else None, scan.path)
    options = {
        "name": name,
        "scale": [geometry.step(axis) if axis in "ZYX" else geometry.spacing.get(axis, 1) for axis in world],
        "translate": [geometry.origin.get(axis, 0) for axis in world],
        "units": [geometry.unit if geometry.unit and axis in "ZYX" else "pixel" for axis in world],
        "metadata": {SOURCE_KEY: source} | ({"affine": geometry.affine} if geometry.is_oriented else {}),
    }
    if data.dtype.kind in "iu" and not scan.rgb and (name.endswith("_mask") or is_result(file)):
        return [(data, options, "labels")]
    return [(data, options | {"rgb": scan.rgb}, "image")]


def _is_stack(folder: Path) -> bool:
    """Of two or more numbered files whose names differ only in their numbers."""
    names = [file.name for file in folder.iterdir() if split_name(file)[1] and not file.name.startswith(".")]
    return folder.suffix.lower() != ".zarr" and len(names) > 1 and len({re.sub(r"\d+", "", n) for n in names}) == 1


def _is_pyramid(file: Path) -> bool:
    with suppress(OSError, ValueError), TiffFile(file) as opened:
        return any(series.is_pyramidal for series in opened.series)
    return False
