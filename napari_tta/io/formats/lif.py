"""Leica's LIF: an image for each series, tile and position, mapped into memory."""

from functools import partial
from pathlib import Path
from typing import Any

from napari_tta.io.damage import cut_short
from napari_tta.io.formats import microscopy_library
from napari_tta.io.geometry import Geometry
from napari_tta.io.scan import Scan
from napari_tta.io.stored_image import StoredImage, Where, images_along, microscope_scan

SUFFIXES = (".lif",)

_PER_STORED_UNIT = {"X": 1e6, "Y": 1e6, "Z": 1e6, "T": 1.0}
"""From metres to µm. Time stays in seconds."""


def images(path: Path) -> list[StoredImage]:
    with microscopy_library("liffile", path).LifFile(path) as file:
        # Raw photon counts are no image. LAS X stores the intensities that it made of them beside them.
        series = [(index, image) for index, image in enumerate(file.images) if not image.is_flim]
        return [
            one
            for index, image in series
            for one in images_along(path, _sizes(image), partial(_read, path, index), image.path)
        ]


def _sizes(image: Any) -> dict[str, int]:
    """The steps of a wavelength scan are its channels."""
    return {"C" if axis == "λ" and "C" not in image.sizes else axis: size for axis, size in image.sizes.items()}


def _read(path: Path, index: int, where: Where) -> Scan:
    with microscopy_library("liffile", path).LifFile(path) as file:
        image = file.images[index]
        try:
            data = image.asarray(out="memmap", mode="c")
        except (KeyError, ValueError) as error:  # Its block of pixels is missing, or ends past the file.
            if isinstance(error, KeyError) or image.memory_block.offset + image.memory_block.size > path.stat().st_size:
                raise cut_short(path) from error
            raise
        spacing = {
            axis: abs(float(places[1] - places[0])) * _PER_STORED_UNIT[axis]
            for axis, places in image.coords.items()
            if axis in _PER_STORED_UNIT
        }
        # LAS X names a channel by the colour in which it is shown.
        channels = image.xml_element.findall("./Data/Image/ImageDescription/Channels/ChannelDescription")
        names = [channel.get("LUTName") for channel in channels]
        geometry = Geometry(spacing, unit="µm" if "X" in spacing else None)
        return microscope_scan(data, list(_sizes(image)), where, geometry, names)
