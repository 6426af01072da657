"""OME-Zarr: the finest level of each image, also in a plate or a converted file's series, read chunk by chunk."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_tta.io.formats import microscopy_library
from napari_tta.io.geometry import Geometry
from napari_tta.io.limits import check_lazy_size
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.stored_image import StoredImage, Where, images_along, microscope_scan
from napari_tta.io.units import convert_length, length_unit, seconds_in

SUFFIXES = (".ome.zarr", ".zarr")

_LETTERS = {"time": "T", "channel": "C"}


def is_store(folder: Path) -> bool:
    return any((folder / name).exists() for name in (".zgroup", ".zarray", "zarr.json"))


def images(path: Path) -> list[StoredImage]:
    return [replace(image, path=path) for image in _images_under(path, path)]


def _images_under(folder: Path, root: Path) -> Iterator[StoredImage]:
    node, name = _open(folder), "_".join(folder.relative_to(root).parts)
    if hasattr(node, "shape"):
        yield StoredImage(folder, partial(_read_array, folder), name, (folder,))
    elif multiscale := _notes(node).get("multiscales", [None])[0]:
        level = folder / multiscale["datasets"][0]["path"]
        sizes = dict(zip(_axes(multiscale), _open(level).shape, strict=True))
        for image in images_along(root, sizes, partial(_read, folder), name):
            yield replace(image, files=(level,))
    else:
        for child in sorted(folder.iterdir(), key=lambda one: (len(one.name), one.name)):
            if child.name not in ("labels", "tables") and is_store(child):
                yield from _images_under(child, root)


def _read_array(folder: Path) -> Scan:
    import dask.array

    array = _open(folder)
    check_lazy_size(array.shape, folder.name)
    return Scan(dask.array.from_array(array, chunks="auto"), UNKNOWN_AXIS * array.ndim)


def _read(folder: Path, where: Where) -> Scan:
    notes = _notes(_open(folder))
    multiscale = notes["multiscales"][0]
    axes, level = _axes(multiscale), multiscale["datasets"][0]
    spacing, origin = dict.fromkeys(axes, 1.0), dict.fromkeys(axes, 0.0)
    for move in [*level.get("coordinateTransformations", []), *multiscale.get("coordinateTransformations", [])]:
        for axis, scale in zip(axes, move.get("scale", ()), strict=False):
            spacing[axis], origin[axis] = spacing[axis] * scale, origin[axis] * scale
        for axis, shift in zip(axes, move.get("translation", ()), strict=False):
            origin[axis] += shift
    factors = {letter: _in_our_units(letter, axis.get("unit")) for letter, axis in axes.items() if letter in "TZYX"}
    geometry = Geometry(
        {axis: spacing[axis] * factor for axis, factor in factors.items()},
        {axis: origin[axis] * factor for axis, factor in factors.items() if origin[axis]},
        unit="µm" if length_unit(axes["X"].get("unit")) else None,
    )
    names = [channel.get("label") or "" for channel in notes.get("omero", {}).get("channels", [])]
    return microscope_scan(_read_array(folder / level["path"]).data, list(axes), where, geometry, names)


def _in_our_units(letter: str, unit: str | None) -> float:
    if letter == "T":
        return seconds_in(unit)
    return convert_length(1, known, "µm") if (known := length_unit(unit)) else 1


def _axes(multiscale: dict[str, Any]) -> dict[str, dict[str, str]]:
    """By letter. Versions before 0.4 give only names, or nothing."""
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in multiscale.get("axes", "tczyx")]
    return {_LETTERS.get(axis.get("type", ""), axis["name"].upper()): axis for axis in axes}


def _notes(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome", dict(group.attrs))


def _open(folder: Path) -> Any:
    return microscopy_library("zarr", folder).open(folder, mode="r")
