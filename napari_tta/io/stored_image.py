"""The images that a file holds, listed from its header before any pixels are read."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_tta.errors import TTAError
from napari_tta.io.damage import reading
from napari_tta.io.geometry import Geometry
from napari_tta.io.limits import MOST_IMAGES
from napari_tta.io.scan import UNKNOWN_AXIS, Scan

COLOURS = "S"
"""The readers' letter for the axis of red, green and blue."""

Where = Mapping[str, int]
"""An index along each axis that tells one image of a file from the others, such as the stage position."""


@dataclass(frozen=True)
class StoredImage:
    """One image in a file or a folder, which `read` turns into a Scan. It can be sent to another process."""

    path: Path
    load: Callable[[], Scan]
    name: str = ""
    """Unique within the file, and empty for a file's only image."""
    files: tuple[Path, ...] = ()
    """All files or folders that hold it, where that is more than `path`."""
    load_indices: Callable[[], Scan] | None = None
    """Like `load`, but a coloured palette gives its indices, as a label image means them."""

    def read(self, *, as_labels: bool = False) -> Scan:
        with reading(self.path):
            return replace((self.load_indices if as_labels and self.load_indices else self.load)(), path=self.path)


def images_along(path: Path, sizes: Mapping[str, int], load: Callable[[Where], Scan], name: str) -> list[StoredImage]:
    """An image for each index along the axes that a Scan lacks, and for each channel if those are in colour."""
    own = set("TZYX" + COLOURS + UNKNOWN_AXIS) | (set() if COLOURS in sizes else {"C"})
    apart = {axis: size for axis, size in sizes.items() if axis not in own}
    if math.prod(apart.values()) > MOST_IMAGES:
        raise TTAError(f"{path.name} holds more than {MOST_IMAGES:,} images, which is past the limit.")
    places = [dict(zip(apart, index, strict=True)) for index in np.ndindex(*apart.values())]
    parts = ([f"{axis}{index}" for axis, index in where.items() if apart[axis] > 1] for where in places)
    return [
        StoredImage(path, partial(load, where), "_".join(filter(None, [name, *part])))
        for where, part in zip(places, parts, strict=True)
    ]


def microscope_scan(
    data: Any, axes: Sequence[str], where: Where, geometry: Geometry, channel_names: Sequence[str] = ()
) -> Scan:
    """The image at `where`, without axes of length 1. The plane of an XZ or a line scan becomes Y and X."""
    sizes = dict(zip(axes, data.shape, strict=True))
    kept = [axis for axis in axes if axis not in where and (sizes[axis] > 1 or axis == "X")]
    stand_in = next((axis for axis in "YZT" if axis in kept), None)
    if stand_in is None:
        raise TTAError("It is a single line or point, and not an image.")
    data = data[tuple(slice(None) if axis in kept else where.get(axis, 0) for axis in axes)]
    letters = {axis: axis for axis in kept} | {stand_in: "Y", COLOURS: "C"}
    geometry = geometry.renamed({old: new for old, new in letters.items() if (old, new) != ("T", "Y")})
    names = tuple(channel_names) if "C" not in where and len(channel_names) == sizes.get("C", 1) else ()
    return Scan(data, "".join(map(letters.__getitem__, kept)), geometry, rgb=COLOURS in kept, channel_names=names)
