"""The calibration and the channels' names of a TIFF, from OME, ImageJ, Zeiss's LSM or the resolution tags."""

from typing import Any
from xml.etree import ElementTree

import tifffile

from napari_tta.io.geometry import Geometry
from napari_tta.io.units import convert_length, length_unit, seconds_in


def described(file: tifffile.TiffFile, series: Any) -> tuple[Geometry, list[str]]:
    if series.kind == "ome":
        return _from_ome(file, series)
    if lsm := file.lsm_metadata:
        spacing = {axis: 1e6 * lsm[f"VoxelSize{axis}"] for axis in "XYZ" if lsm[f"VoxelSize{axis}"] > 0}
        return Geometry(spacing, unit="µm"), lsm.get("ChannelColors", {}).get("ColorNames", [])
    # ImageJ has a label for each plane, and the channels vary fastest.
    labels = (file.imagej_metadata or {}).get("Labels", [])
    names = labels[: dict(zip(series.axes, series.shape, strict=True)).get("C", 1)] if isinstance(labels, list) else []
    return _tag_geometry(file, series.keyframe), [name.partition("\n")[0] for name in names]


def _from_ome(file: tifffile.TiffFile, series: Any) -> tuple[Geometry, list[str]]:
    images = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image")
    if len(images) == len(file.series):
        images = [images[file.series.index(series)]]
    image = next((image for image in images if image.get("Name") == series.name), images[0])
    pixels = image.findall("{*}Pixels")[0]
    spacing = {}
    for axis in "XYZ":
        size, unit = pixels.get(f"PhysicalSize{axis}"), length_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        if size and unit and float(size) > 0:
            spacing[axis] = convert_length(float(size), unit, "µm")
    unit = "µm" if spacing else None
    if interval := float(pixels.get("TimeIncrement", 0)):
        spacing["T"] = interval * seconds_in(pixels.get("TimeIncrementUnit"))
    return Geometry(spacing, unit=unit), [
        one.get("Name") or one.get("Fluor", "") for one in pixels.findall("{*}Channel")
    ]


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
        spacing["T"] = float(imagej["finterval"]) * seconds_in(imagej.get("tunit"))
    # ImageJ stores the pixel at which the coordinates are zero.
    zeros = {axis: imagej.get(f"{axis.lower()}origin") for axis in "XYZ"}
    return Geometry(spacing, {axis: -zero * spacing.get(axis, 1) for axis, zero in zeros.items() if zero}, unit=unit)
