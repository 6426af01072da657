"""Nikon's ND2: an image for each stage position, read frame by frame."""

from functools import partial
from pathlib import Path

from napari_tta.io.formats import microscopy_library
from napari_tta.io.geometry import Geometry
from napari_tta.io.limits import check_lazy_size
from napari_tta.io.scan import Scan
from napari_tta.io.stored_image import StoredImage, Where, images_along, microscope_scan

SUFFIXES = (".nd2",)


def images(path: Path) -> list[StoredImage]:
    with microscopy_library("nd2", path).ND2File(path) as file:
        return images_along(path, file.sizes, partial(_read, path), "")


def _read(path: Path, where: Where) -> Scan:
    with microscopy_library("nd2", path).ND2File(path) as file:
        check_lazy_size(file.shape, path.name)
        channels = [] if file.is_legacy else file.metadata.channels or []
        calibrated = channels[0].volume.axesCalibrated if channels else (True,) * 3
        spacing = {axis: step for axis, step, known in zip("XYZ", file.voxel_size(), calibrated, strict=True) if known}
        unit = "µm" if spacing else None
        spacing["T"] = next((loop.parameters.periodMs / 1000 for loop in file.experiment if loop.type == "TimeLoop"), 0)
        geometry = Geometry({axis: step for axis, step in spacing.items() if step > 0}, unit=unit)
        # A colour camera's frames are stored with blue first.
        data = file.to_dask()[..., ::-1] if file.is_rgb else file.to_dask()
        return microscope_scan(data, list(file.sizes), where, geometry, [one.channel.name for one in channels])
