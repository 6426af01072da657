"""Read and write a scan in the format that its file name asks for."""

from contextlib import suppress
from pathlib import Path
from types import ModuleType

import numpy as np

from napari_tta.errors import TTAError, explained
from napari_tta.io.atomic import atomically, refuse_to_replace
from napari_tta.io.formats import SOFTWARE, nifti, picture, tiff
from napari_tta.io.formats.slices import read_stack
from napari_tta.io.scan import Scan

_FORMATS = {suffix: module for module in (nifti, tiff, picture) for suffix in module.SUFFIXES}


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the lower-case suffix of an image file; the suffix is empty for any other file."""
    suffix = next((suffix for suffix in _FORMATS if path.name.lower().endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)], suffix


def image_files(folder: Path) -> list[Path]:
    """The images in a folder, in sorted order, without hidden files."""
    with explained(f"Cannot list {folder}"):
        found = sorted(path for path in folder.iterdir() if split_name(path)[1] and not path.name.startswith("."))
    if not found:
        raise TTAError(f"There are no images in {folder}.")
    return found


def mask_suffix(source: Path) -> str:
    """The suffix of the format that keeps the source's geometry."""
    suffix = ".tif" if source.is_dir() else split_name(source)[1]
    if suffix in tiff.SUFFIXES:
        return suffix.removeprefix(".ome")
    return suffix if suffix in nifti.SUFFIXES else ".png"


def is_result(path: Path) -> bool:
    """Whether napari-tta wrote this file, whatever it is called now. Only its header is read."""
    with suppress(TTAError), explained(f"Cannot read {path.name}"):
        return _format_of(path).software(path) == SOFTWARE
    return False


def read_image(path: Path) -> Scan:
    """A folder is read as a stack of numbered slices."""
    if path.is_dir():
        return read_stack(image_files(path), read_image)
    with explained(f"Cannot read {path.name}"):
        return _format_of(path).read(path)


def read_labels(path: Path) -> Scan:
    with explained(f"Cannot read {path.name}"):
        scan = nifti.read(path) if _format_of(path) is nifti else _format_of(path).read(path, palette_indices=True)
    if "C" in scan.axes:
        channels = scan.arranged("C" + scan.grid_axes).data[: 3 if scan.rgb else None]
        if (channels != channels[0]).any():
            raise TTAError(f"{path.name} is in colour, but labels need one number for each pixel.")
        scan = scan.on_grid(channels[0])
    return scan


def write_image(path: Path, scan: Scan) -> None:
    """Write atomically, and never over the file that the scan came from."""
    refuse_to_replace(path, [scan.path])
    writer = _format_of(path)
    with atomically(path) as partial:
        writer.write(partial, scan)


def write_mask(path: Path, mask: Scan) -> None:
    """Write labels in the narrowest type that holds them."""
    lowest, highest = int(mask.data.min()), int(mask.data.max())
    if lowest < 0 or highest > np.iinfo(np.uint16).max:
        raise TTAError(f"A mask file holds labels from 0 to 65535, but this mask has {lowest} to {highest}.")
    write_image(path, mask.on_grid(mask.data.astype(np.min_scalar_type(highest), copy=False)))


def _format_of(path: Path) -> ModuleType:
    suffix = split_name(path)[1]
    if not suffix:
        raise TTAError(f"{path.name} is not named as a TIFF, NIfTI, PNG or other picture file.")
    return _FORMATS[suffix]
