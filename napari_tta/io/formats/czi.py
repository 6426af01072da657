"""Zeiss's CZI: an image for each scene, with its tiles stitched, read piece by piece."""

from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from napari_tta.io.formats import microscopy_library
from napari_tta.io.geometry import Geometry
from napari_tta.io.limits import check_lazy_size
from napari_tta.io.scan import Scan
from napari_tta.io.stored_image import COLOURS, StoredImage, Where, images_along, microscope_scan

SUFFIXES = (".czi",)

_CHUNK_SIDE = 4096
_TYPES = {"Gray8": "u1", "Bgr24": "u1", "Gray16": "u2", "Bgr48": "u2"}
_SCALE = ".//Metadata/Scaling/Items/Distance"


def images(path: Path) -> list[StoredImage]:
    with microscopy_library("pylibCZIrw.czi", path).open_czi(str(path)) as file:
        titles = {one.get("Index"): one.get("Name") for one in _described(file, "S/Scenes/Scene")}
        return [
            image
            for scene in sorted(file.scenes_bounding_rectangle_no_pyramid) or [None]
            for name in ["" if scene is None else titles.get(str(scene)) or f"scene{scene}"]
            for image in images_along(path, _sizes(file, scene), partial(_read, path, scene), name)
        ]


def _read(path: Path, scene: int | None, where: Where) -> Scan:
    import dask.array

    file = microscopy_library("pylibCZIrw.czi", path).CziReader(str(path))  # It is closed with the array.
    sizes, box = _sizes(file, scene), _box(file, scene)
    check_lazy_size(list(sizes.values()), path.name)
    dtype = np.result_type(*(_TYPES.get(kind, "f4") for kind in file.pixel_types.values()))

    def read_chunk(block_info: Any) -> np.ndarray:
        spans, shape = (
            dict(zip(sizes, block_info[None]["array-location"], strict=True)),
            block_info[None]["chunk-shape"],
        )
        (left, right), (top, bottom) = spans["X"], spans["Y"]
        plane = {axis: span[0] for axis, span in spans.items() if axis not in "YX" + COLOURS}
        pixels = file.read((box.x + left, box.y + top, right - left, bottom - top), plane, scene)
        # Blue is stored first. A grey channel beside coloured ones is repeated.
        return np.broadcast_to(pixels[..., ::-1] if COLOURS in sizes else pixels[..., 0], shape).astype(dtype)

    steps = tuple(_CHUNK_SIDE if axis in "YX" + COLOURS else 1 for axis in sizes)
    chunks = dask.array.core.normalize_chunks(steps, tuple(sizes.values()))
    data = dask.array.map_blocks(read_chunk, chunks=chunks, meta=np.empty((0,) * len(sizes), dtype))
    distances = {one.get("Id", ""): one.findtext("Value") for one in _metadata(file).iterfind(_SCALE)}
    spacing = {axis: 1e6 * float(metres) for axis, metres in distances.items() if metres and float(metres) > 0}
    unit = "µm" if spacing else None
    for interval in _described(file, "T/Positions/Interval/Increment"):
        if seconds := float(interval.text):
            spacing["T"] = seconds
    names = [one.get("Name", "") for one in _described(file, "Channels/Channel")]
    return microscope_scan(data, list(sizes), where, Geometry(spacing, unit=unit), names)


def _sizes(file: Any, scene: int | None) -> dict[str, int]:
    box, in_colour = _box(file, scene), any("Bgr" in kind for kind in file.pixel_types.values())
    planes = {axis: stop for axis, (_, stop) in file.total_bounding_box_no_pyramid.items() if axis not in "YX"}
    return planes | {"Y": box.h, "X": box.w} | ({COLOURS: 3} if in_colour else {})


def _box(file: Any, scene: int | None) -> Any:
    return (
        file.total_bounding_rectangle_no_pyramid if scene is None else file.scenes_bounding_rectangle_no_pyramid[scene]
    )


def _described(file: Any, dimension: str) -> list[Any]:
    return _metadata(file).findall(f".//Metadata/Information/Image/Dimensions/{dimension}")


def _metadata(file: Any) -> ElementTree.Element:
    return ElementTree.fromstring(file.raw_metadata)
