"""TIFF and its relatives: an image for each series and stage position, without thumbnails and coarser levels."""

import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import tifffile
from PIL import Image
from tifffile import PHOTOMETRIC

from napari_tta.io.damage import cut_short
from napari_tta.io.formats import SOFTWARE
from napari_tta.io.formats.display import through_palette, upright
from napari_tta.io.formats.tiff_metadata import described
from napari_tta.io.limits import check_size
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.stored_image import StoredImage, Where, images_along

WRITTEN = (".ome.tiff", ".ome.tif", ".tiff", ".tif")
SUFFIXES = (*WRITTEN, ".ome.btf", ".btf", ".tf8", ".lsm", ".stk")

_APART = "RMPA"
"""tifffile's letters for positions, tiles and angles."""
_DESCRIPTION_TAG = 270
_PREVIEWS = ("Thumbnail", "Label", "Macro")


def images(path: Path) -> list[StoredImage]:
    with tifffile.TiffFile(path) as file:
        if _is_cut_short(file):
            raise cut_short(path)
        found = []
        for numbers in _groups(file):
            series = file.series[numbers[0]]
            # A set of OME-TIFF files describes all its images in each file.
            files = tuple(
                dict.fromkeys(Path(page.parent.filehandle.path).resolve() for page in _pages_of_set(series) if page)
            )
            if files and path.resolve() not in files:
                continue
            sizes = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis in _APART + "CS"}
            for image in images_along(path, sizes, partial(_read, path, numbers), series.name):
                found.append(replace(image, files=files, load_indices=partial(cast(Any, image.load), as_labels=True)))
        return found


def _is_cut_short(file: tifffile.TiffFile) -> bool:
    """tifffile reads the pages that have arrived, and only logs that the last one points to another."""
    if not len(file.pages):
        return True
    if file.is_lsm or file.is_ndpi or file.is_scanimage:  # These break the chain of pages on purpose.
        return False
    file.filehandle.seek(file.pages.next_page_offset or 0)
    onward = file.filehandle.read(file.tiff.offsetsize)
    promised = (file.imagej_metadata or {}).get("images", 1)
    lacks_planes = file.series[0].kind not in ("imagej", "ome") and promised > len(file.pages) == 1
    return any(onward) or lacks_planes or _lacks_description(file)


def _lacks_description(file: tifffile.TiffFile) -> bool:
    """OME's XML comes last in a file. Without it, channels and positions would pass for slices."""
    handle, layout, start = file.filehandle, file.tiff, file.pages.first.offset
    handle.seek(start)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    for index in range(count):
        handle.seek(start + layout.tagnosize + index * layout.tagsize)
        code, _, length, place = struct.unpack(layout.tagheaderformat, handle.read(layout.tagsize))
        if code == _DESCRIPTION_TAG and length > len(place):
            return struct.unpack(layout.offsetformat, place)[0] + length > handle.size
    return False


def _groups(file: tifffile.TiffFile) -> list[list[int]]:
    """The numbers of the series that make up each image."""
    full = [
        number
        for number, series in enumerate(file.series)
        if file.is_ome or not (series.keyframe.is_reduced or series.keyframe.is_mask or series.name in _PREVIEWS)
    ] or [0]
    layouts = {(file.series[number].shape, file.series[number].dtype) for number in full}
    # Equal series are a stack that was written one page at a time.
    return [full] if len(layouts) == 1 and not file.is_ome else [[number] for number in full]


def _pages_of_set(series: Any) -> list[Any]:
    """Enough of them to tell which files hold the series."""
    if series.kind != "ome":
        return []
    return list(series) if series.is_multifile else [series[0]]


def _read(path: Path, numbers: list[int], where: Where, *, as_labels: bool = False) -> Scan:
    with tifffile.TiffFile(path) as file:
        series = file.series[numbers[0]]
        page: Any = series.keyframe
        axes = "".join(axis for axis in series.axes if axis not in where)
        shape = [size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in where]
        check_size(shape if len(numbers) == 1 else [len(numbers), *shape], path.name)
        parts = [_values(file.series[number], where, path) for number in numbers]
        data, axes = (parts[0], axes) if len(parts) == 1 else (np.stack(parts), "Q" + axes)
        geometry, names = described(file, series)
        # ImageJ keeps its lookup table there, over values that are intensities.
        shown_as = PHOTOMETRIC.MINISBLACK if file.is_imagej and "S" not in axes else page.photometric
        by_tifffile = file.is_shaped or page.software == "tifffile.py"
        is_bare_array = file.is_shaped and '"axes"' not in page.description
        turn = page.tags.valueof("Orientation")
        data, axes = _as_shown(data, axes, page, shown_as, by_tifffile, as_labels)
    if axes in ("YX", "YXS"):
        data = upright(data, turn)
    rgb = "S" in axes and shown_as != PHOTOMETRIC.MINISBLACK
    if rgb and is_bare_array and not axes.endswith("S") and np.ptp(data, axis=axes.index("S")).any():
        # tifffile stores any array of three or four planes so, be they colours or slices. The model decides.
        axes, rgb = "QQQ" if axes == "SYX" else axes.replace("S", "Q"), False
    elif axes.endswith("QYX") and 4 * data.shape[-1] < min(data.shape[-3:-1]):
        axes = axes[:-3] + "YXQ"  # An array with its channels or slices last, of which tifffile made a page a row.
    axes = axes.replace("S", "C") if "S" in axes or "C" in axes else axes.replace("E", "C")
    axes = "".join(axis if axis in "TZYXC" else UNKNOWN_AXIS for axis in axes)
    count = data.shape[axes.index("C")] if "C" in axes else 1
    return Scan(data, axes, geometry, rgb=rgb, channel_names=tuple(names) if len(names) == count and not rgb else ())


def _values(series: Any, where: Where, path: Path) -> np.ndarray:
    """Only the pages at `where` are read."""
    if series.kind == "ome" and any(page is None for page in series):
        raise ValueError("some of its planes are missing, so it is cut short or a file of its set is not beside it")
    index = tuple(where.get(axis, slice(None)) for axis in series.axes)
    outer = series.ndim - series.keyframe.ndim
    try:
        if not where or np.prod(series.shape[:outer]) != len(series):
            return series.asarray()[index]
        wanted = np.arange(len(series)).reshape(series.shape[:outer])[index[:outer]]
        planes = np.stack([series[int(number)].asarray()[index[outer:]] for number in np.ravel(wanted)])
        return planes.reshape(*np.shape(wanted), *planes.shape[1:])
    except Exception as error:
        last = series[-1]
        if last.dataoffsets[-1] + last.databytecounts[-1] > last.parent.filehandle.size:
            raise cut_short(path) from error
        raise


def _as_shown(
    data: np.ndarray, axes: str, page: Any, shown_as: int, by_tifffile: bool, as_labels: bool
) -> tuple[np.ndarray, str]:
    """As greys that grow with brightness, or as red, green and blue."""
    # tifffile gives this mark to every array of booleans, without inverting it.
    if shown_as == PHOTOMETRIC.MINISWHITE and data.dtype.kind in ("u" if by_tifffile else "bu"):
        data = ~data if data.dtype == bool else 2**page.bitspersample - 1 - data
    elif shown_as == PHOTOMETRIC.PALETTE:
        palette = (page.colormap // 256 if page.colormap.max() > 255 else page.colormap).astype(np.uint8).T
        data = through_palette(data.astype(np.uint8) if data.dtype == bool else data, palette, as_labels)
        axes += "S" * (data.ndim > len(axes))
    elif shown_as == PHOTOMETRIC.SEPARATED and "S" in axes:
        inks, full = np.moveaxis(data, axes.index("S"), -1), np.iinfo(data.dtype).max
        data = ((full - inks[..., :3]) * (1 - inks[..., 3:4] / np.float32(full))).round().astype(data.dtype)
        axes = axes.replace("S", "") + "S"
    elif shown_as == PHOTOMETRIC.CIELAB or (shown_as == PHOTOMETRIC.YCBCR and page.compression not in (6, 7, 33003)):
        if (axes, data.dtype) != ("YXS", np.uint8):
            raise ValueError(f"its colours are {PHOTOMETRIC(shown_as).name}, so save it as RGB")
        mode = "LAB" if shown_as == PHOTOMETRIC.CIELAB else "YCbCr"
        data = np.asarray(Image.frombytes(mode, data.shape[1::-1], data[..., :3].tobytes()).convert("RGB"))
    if axes.endswith("S") and data.shape[-1] == 2 and page.extrasamples and page.extrasamples[0]:
        data, axes = data[..., 0], axes[:-1]  # Grey with alpha.
    return data, axes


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
