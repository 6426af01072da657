"""Read and write a scan in the format that its file name asks for."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from types import ModuleType

import numpy as np

from napari_tta.errors import TTAError, explained
from napari_tta.io.atomic import atomically, refuse_to_replace
from napari_tta.io.damage import reading
from napari_tta.io.formats import SOFTWARE, czi, dicom, itk, lif, nd2, nifti, ome_zarr, picture, tiff
from napari_tta.io.formats.slices import read_stack
from napari_tta.io.scan import Scan
from napari_tta.io.stored_image import StoredImage

_MODULES = (nifti, tiff, picture, itk, dicom, nd2, lif, czi, ome_zarr)
_FORMATS = {suffix: module for module in _MODULES for suffix in module.SUFFIXES}
SUFFIXES = tuple(_FORMATS)
"""Of all files that are read."""
_CLUTTER = {
    *("thumbs.db", "ehthumbs.db", "ehthumbs_vista.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("icon\r", "__macosx", "@eadir", "lost+found", "picasa.ini", "zbthumbnail.info", "pspbrwse.jbf"),
}
_MOST_NAMES_TOLD = 4


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the lower-case suffix of an image file; the suffix is empty for any other file."""
    suffix = next((suffix for suffix in _FORMATS if path.name.lower().endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)], suffix


def is_clutter(path: Path) -> bool:
    """Whether it is hidden, or something that a file manager or an office program leaves in a folder."""
    return (path.name.startswith((".", "~$")) and path.name != "..") or path.name.casefold() in _CLUTTER


def format_of(path: Path) -> ModuleType | None:
    """Scanners give DICOM files any name, so those are known by their first bytes."""
    if path.is_dir():
        return ome_zarr if path.suffix.lower() == ".zarr" or ome_zarr.is_store(path) else None
    return _FORMATS.get(split_name(path)[1]) or (dicom if dicom.has_marker(path) else None)


def folder_contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its files and its subfolders, in sorted order and without clutter. An OME-Zarr counts as a file."""
    with explained(f"Cannot list {folder}"):
        paths = sorted(path for path in folder.iterdir() if not is_clutter(path))
    subfolders = {path for path in paths if is_folder(path)}
    return [path for path in paths if path not in subfolders], sorted(subfolders)


def files_under(folders: list[Path]) -> Iterator[Path]:
    """At any depth."""
    for folder in folders:
        if folder.resolve() not in map(Path.resolve, folder.parents):  # A link to a folder above would never end.
            files, subfolders = folder_contents(folder)
            yield from files
            yield from files_under(subfolders)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not format_of(path)


def image_files(folder: Path, *, or_below: bool = False) -> list[Path]:
    """The images in a folder or, with `or_below`, else in its subfolders. A header stands for its file of pixels."""
    files, subfolders = folder_contents(folder)
    for paths in (files, files_under(subfolders if or_below else [])):
        if found := [path for path in paths if format_of(path) and itk.header_of(path) == path]:
            return found
    raise TTAError(f"There are no images in {folder}.")


def images_in(path: Path) -> list[StoredImage]:
    """Every image of a file, from its header. A folder is its DICOM series, or else one stack of numbered slices."""
    with reading(path):
        path.stat()
        if module := format_of(path):
            return _named_apart(module.images(path), path)
        if not path.is_dir():
            raise TTAError(f"{path.name} is not named as an image of a format that napari-tta reads.")
        files = image_files(path)
        if slices := [file for file in files if format_of(file) is dicom]:
            return dicom_series([*slices, *filter(dicom.is_stump, folder_contents(path)[0])])
        return [StoredImage(path, partial(read_stack, files, read_image), files=tuple(files))]


def dicom_series(files: list[Path]) -> list[StoredImage]:
    """Of DICOM files in one folder."""
    return _named_apart(dicom.series_of(files), files[0].parent)


def only_image(path: Path) -> StoredImage:
    first, *others = images = images_in(path)
    if others:
        names = ", ".join(
            [image.name for image in images[:_MOST_NAMES_TOLD]] + ["…"] * (len(images) > _MOST_NAMES_TOLD)
        )
        raise TTAError(
            f"{path.name} holds {len(images)} images ({names}), and one is needed here: "
            "`napari-tta adapt` makes a mask for each, and read_images gives each to Python."
        )
    return first


def read_image(path: Path) -> Scan:
    """The image of a file or a folder that holds only one."""
    return only_image(path).read()


def read_images(path: str | PathLike[str]) -> dict[str, Scan]:
    """Every image of a file or a folder, by its name. A file's only image has the name ""."""
    return {image.name: image.read() for image in images_in(Path(path))}


def mask_suffix(source: Path) -> str:
    """The suffix of the format that keeps the source's geometry."""
    module, suffix = format_of(source), split_name(source)[1]
    if module is None and source.is_dir():
        with suppress(TTAError):
            module = dicom if dicom in map(format_of, image_files(source)) else None
    if module is picture:
        return ".tif" if picture.is_animated(source) else ".png"
    if module is itk:
        return itk.MASK_SUFFIXES[suffix]
    if module is nifti or suffix.endswith((".tif", ".tiff")):
        return suffix.removeprefix(".ome")
    return ".nii.gz" if module is dicom else ".tif"


def is_result(path: Path) -> bool:
    """Whether napari-tta wrote this file, whatever it is called now. Only its header is read."""
    with suppress(TTAError), reading(path):
        return _writer_of(path).software(path) == SOFTWARE
    return False


def write_image(path: Path, scan: Scan, *, is_mask: bool = False) -> None:
    """Write atomically, and never over the file that the scan came from."""
    refuse_to_replace(path, [scan.path])
    writer = _writer_of(path)
    with atomically(path) as partial:
        (picture.write_with_palette if is_mask and writer is picture else writer.write)(partial, scan)


def write_mask(path: Path, mask: Scan) -> None:
    """Write labels in the narrowest type that holds them."""
    lowest, highest = int(mask.data.min()), int(mask.data.max())
    if lowest < 0 or highest > np.iinfo(np.uint16).max:
        raise TTAError(f"A mask file holds labels from 0 to 65535, but this mask has {lowest} to {highest}.")
    write_image(path, mask.on_grid(mask.data.astype(np.min_scalar_type(highest), copy=False)), is_mask=True)


def _writer_of(path: Path) -> ModuleType:
    suffix = split_name(path)[1]
    if suffix not in getattr(_FORMATS.get(suffix), "WRITTEN", ()):
        raise TTAError(f"Results are saved as TIFF, NIfTI, NRRD, MetaImage (.mha) or PNG, unlike {path.name}.")
    return _FORMATS[suffix]


def _named_apart(images: list[StoredImage], path: Path) -> list[StoredImage]:
    """Microscopes leave names empty or repeat them, and then each image gets its number too."""
    if not images:
        raise TTAError(f"{path.name} holds no image.")
    if len(images) == 1:
        return [replace(images[0], name="")]
    uses = Counter(image.name.casefold() for image in images)
    if "" not in uses and len(uses) == len(images):
        return images
    return [replace(image, name=f"{index}_{image.name}".rstrip("_")) for index, image in enumerate(images)]
