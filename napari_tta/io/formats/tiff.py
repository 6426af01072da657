"""TIFF, with the calibration of ImageJ, OME or the resolution tags."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_tta.errors import TTAError
from napari_tta.io.formats import SOFTWARE
from napari_tta.io.geometry import Geometry
from napari_tta.io.limits import check_size
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.units import convert_length, length_unit

SUFFIXES = (".ome.tiff", ".ome.tif", ".tiff", ".tif")

_SECONDS = {"ms": 1e-3, "msec": 1e-3, "min": 60.0, "h": 3600.0}
# By the value of the Orientation tag.
_UPRIGHT: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    2: np.fliplr,
    3: partial(np.rot90, k=2),
    4: np.flipud,
    5: partial(np.swapaxes, axis1=0, axis2=1),
    6: partial(np.rot90, k=-1),
    7: lambda data: np.rot90(data, 2).swapaxes(0, 1),
    8: np.rot90,
}


def read(path: Path, *, palette_indices: bool = False) -> Scan:
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        page: Any = series.keyframe
        is_imagej = file.is_imagej
        check_size(series.shape, path.name)
        data, axes = series.asarray(), series.axes
        turn = page.tags.valueof("Orientation")
        if len(file.series) > 1 and not file.is_ome and all(other.shape == series.shape for other in file.series):
            # A stack that was written one page at a time.
            data, axes = np.stack([other.asarray() for other in file.series]), "Q" + axes
        geometry = _ome_geometry(file.ome_metadata) if file.ome_metadata else _tag_geometry(file, page)
    if axes in ("YX", "YXS") and turn in _UPRIGHT:
        data = _UPRIGHT[turn](data)
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and data.dtype.kind in "bu" and not is_imagej:
        data = ~data
    # ImageJ keeps its lookup table there, over values that are intensities.
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not is_imagej:
        palette = (page.colormap // 256 if page.colormap.max() > 255 else page.colormap).astype(np.uint8).T
        if not np.ptp(palette[np.unique(data)], axis=1).any():
            data = palette[data, 0]
        elif not palette_indices:
            data, axes = palette[data], axes + "S"
    if axes.endswith("S") and data.shape[-1] == 2 and page.extrasamples and page.extrasamples[0]:
        data, axes = data[..., 0], axes[:-1]  # Grey with alpha.
    rgb = "S" in axes and page.photometric != tifffile.PHOTOMETRIC.MINISBLACK
    if rgb and file.is_shaped and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
        # tifffile stores any array of three or four planes so, be they colours or slices.
        axes, rgb = axes.replace("S", "Q"), False
    if "S" in axes and "C" in axes:
        raise TTAError(f"{path.name} has several channels that are each in colour: save one of them alone.")
    axes = "".join(axis if axis in "TZYXC" else UNKNOWN_AXIS for axis in axes.replace("S", "C"))
    return Scan(data, axes, geometry, path=path, rgb=rgb)


def _tag_geometry(file: tifffile.TiffFile, page: Any) -> Geometry:
    imagej = file.imagej_metadata or {}
    spacing = {axis: 1 / per_unit for axis, per_unit in zip("XY", page.resolution, strict=True) if per_unit > 0}
    unit = length_unit(imagej.get("unit"))
    if unit is None and page.resolutionunit > tifffile.RESUNIT.INCH:
        unit = length_unit(page.resolutionunit.name)
    if unit is None and not imagej:
        spacing = {}  # Dots per inch describe a printout, not the specimen.
    if imagej.get("spacing") or (unit and imagej):
        spacing["Z"] = abs(float(imagej.get("spacing") or 1))
    for axis in "YZ":
        if unit and axis in spacing and (own := length_unit(imagej.get(f"{axis.lower()}unit"))):
            spacing[axis] = convert_length(spacing[axis], own, unit)
    if imagej.get("finterval"):
        spacing["T"] = float(imagej["finterval"]) * _SECONDS.get(imagej.get("tunit", ""), 1)
    # ImageJ stores the pixel at which the coordinates are zero.
    zeros = {axis: imagej.get(f"{axis.lower()}origin") for axis in "XYZ"}
    return Geometry(spacing, {axis: -zero * spacing.get(axis, 1) for axis, zero in zeros.items() if zero}, unit=unit)


def _ome_geometry(xml: str) -> Geometry:
    element = ElementTree.fromstring(xml).find(".//{*}Pixels")
    pixels = {} if element is None else element.attrib
    spacing = {}
    for axis in "XYZ":
        size, unit = pixels.get(f"PhysicalSize{axis}"), length_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        if size and unit and float(size) > 0:
            spacing[axis] = convert_length(float(size), unit, "µm")
    unit = "µm" if spacing else None
    if interval := float(pixels.get("TimeIncrement", 0)):
        spacing["T"] = interval * _SECONDS.get(pixels.get("TimeIncrementUnit", "s"), 1)
    return Geometry(spacing, unit=unit)


def software(path: Path) -> str:
    with tifffile.TiffFile(path) as file:
        return file.pages.first.software


def write(path: Path, scan: Scan) -> None:
    scan, geometry = scan.arranged("TZCYX"), scan.geometry
    metadata: dict[str, Any] = {"axes": scan.axes}
    if geometry.unit:
        metadata["unit"] = geometry.unit.replace("µm", "micron").replace("Å", "angstrom")
    for axis, key in (("Z", "spacing"), ("T", "finterval")):
        if axis in geometry.spacing:
            metadata[key] = geometry.spacing[axis]
    for axis, start in geometry.origin.items():
        if start and axis in "XYZ" and axis in scan.axes:
            metadata[f"{axis.lower()}origin"] = -start / geometry.spacing.get(axis, 1)
    resolution = (1 / geometry.spacing.get("X", 1), 1 / geometry.spacing.get("Y", 1))
    tifffile.imwrite(
        path, scan.data, imagej=True, resolution=resolution, metadata=metadata, compression="zlib", software=SOFTWARE
    )
