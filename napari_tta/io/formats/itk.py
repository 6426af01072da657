"""NRRD, MetaImage and .hdr/.img pairs, placed as SimpleITK places them. The axes are XYZ, as a NIfTI's are."""

import gzip
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from napari_tta.io.damage import cut_short
from napari_tta.io.formats import SOFTWARE
from napari_tta.io.geometry import Geometry
from napari_tta.io.limits import check_size
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.stored_image import StoredImage
from napari_tta.io.units import length_unit

# A mask is one file, so that it can be written whole or not at all.
MASK_SUFFIXES = {".nrrd": ".nrrd", ".nhdr": ".nrrd", ".mha": ".mha", ".mhd": ".mha"} | dict.fromkeys(
    (".hdr", ".img", ".hdr.gz", ".img.gz"), ".nii.gz"
)
SUFFIXES = tuple(MASK_SUFFIXES)
WRITTEN = (".nrrd", ".mha")

_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
_PAIRED = re.compile(r"\.(hdr|img)(\.gz)?$", re.IGNORECASE)
_HEADER_BYTES = 2**16


@contextmanager
def simple_itk(failure: str = "its pixels are missing, damaged or cut short") -> Iterator[Any]:
    """The library. Its errors are lines of its own source, with as little as "Reason: Success" for a cause."""
    import SimpleITK

    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield SimpleITK
    except RuntimeError as error:
        raise OSError(failure) from error


def header_of(path: Path) -> Path:
    """The .hdr beside an .img. Any other file stands for itself."""
    return (_partner(path, "hdr") if _PAIRED.search(path.name) else None) or path


def images(path: Path) -> list[StoredImage]:
    header = header_of(path)
    return [StoredImage(path, partial(_read, header), files=(header, *pixel_files(header)))]


def pixel_files(header: Path) -> list[Path]:
    """Where a header keeps its pixels apart."""
    if _PAIRED.search(header.name):
        return list(filter(None, [_partner(header, "img")]))
    named = re.search(r"^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", _text(header), re.MULTILINE)
    return [header.parent / named[1]] if named and (header.parent / named[1]).is_file() else []


def header_reader(path: Path, kind: str) -> Any:
    with simple_itk("its header is damaged or cut short, or describes no image") as sitk:
        reader = sitk.ImageFileReader()
        reader.SetImageIO(kind)
        reader.SetFileName(_unicode(path))
        reader.ReadImageInformation()
    return reader


def scan_of(image: Any, unit: str | None) -> Scan:
    """From a SimpleITK image of 2 to 5 dimensions."""
    dimensions, has_channels = image.GetDimension(), image.GetNumberOfComponentsPerPixel() > 1
    with simple_itk() as sitk:
        data = sitk.GetArrayFromImage(image)
    data = np.moveaxis(data.T, 0, -1) if has_channels else data.T
    axes = "XYZTC" if dimensions == 5 else f"XYZ{UNKNOWN_AXIS}"[:dimensions]
    spatial, direction, corner = min(3, dimensions), np.eye(3), np.zeros(3)
    direction[:spatial, :spatial] = np.reshape(image.GetDirection(), (dimensions, dimensions))[:spatial, :spatial]
    corner[:spatial] = image.GetOrigin()[:spatial]
    origin = dict(zip("XYZ", np.linalg.solve(direction, corner).tolist(), strict=True))
    origin |= dict(zip(axes[3:], image.GetOrigin()[3:], strict=True))
    geometry = Geometry(dict(zip(axes, image.GetSpacing(), strict=True)), origin, direction, unit)
    rgb = has_channels and data.shape[-1] in (3, 4) and data.dtype == np.uint8
    return Scan(data, axes + "C" * has_channels, geometry, rgb=rgb)


def software(path: Path) -> str:
    reader = header_reader(path, _READERS[path.suffix.lower()])
    return reader.GetMetaData("Software") if reader.HasMetaDataKey("Software") else ""


def write(path: Path, scan: Scan) -> None:
    geometry = scan.geometry
    axes = "XYZT" if "T" in scan.axes else "XYZ" if "Z" in scan.axes else "XY"
    spatial, direction = min(3, len(axes)), np.eye(len(axes))
    if geometry.direction is not None:
        direction[:spatial, :spatial] = geometry.direction[:spatial, :spatial]
    with simple_itk("the file could not be written whole") as sitk:
        data = scan.expanded(axes[::-1] + "C" * ("C" in scan.axes))
        image = sitk.GetImageFromArray(data.astype(data.dtype.newbyteorder("=")), isVector="C" in scan.axes)
        image.SetSpacing([geometry.spacing.get(axis, 1.0) for axis in axes])
        image.SetDirection(direction.ravel().tolist())
        image.SetOrigin((direction @ [geometry.origin.get(axis, 0.0) for axis in axes]).tolist())
        image.SetMetaData("Software", SOFTWARE)
        if geometry.unit:
            image.SetMetaData("unit", geometry.unit.replace("µm", "micron").replace("Å", "angstrom"))
        sitk.WriteImage(image, _unicode(path), True, imageIO=_READERS[path.suffix.lower()])
        # The library does not notice every failed write.
        sitk.ReadImage(str(path), imageIO=_READERS[path.suffix.lower()])


def _unicode(path: Path) -> str:
    """Fails for any other name, which would crash the library."""
    return str(path).encode().decode()


def _read(path: Path) -> Scan:
    is_pair = bool(_PAIRED.search(path.name))
    reader = header_reader(path, "NiftiImageIO" if is_pair else _READERS[path.suffix.lower()])
    check_size((*reader.GetSize(), reader.GetNumberOfComponents()), path.name)
    if is_pair:
        _check_pair(path)
        unit: str | None = "mm"
    else:
        stated = re.search(r'^(?:space units: *"|unit *:?= *)([^"\n]+)', _text(path), re.MULTILINE)
        unit = length_unit(stated[1].strip()) if stated else None
    with simple_itk():
        return scan_of(reader.Execute(), unit)


def _check_pair(path: Path) -> None:
    """SimpleITK fills in zeros for what an .img lacks."""
    pixels = _partner(path, "img")
    if pixels is None:
        raise ValueError("its .img file is missing")
    header: Any = nib.load(path).header
    with gzip.open(pixels) if pixels.suffix.lower() == ".gz" else pixels.open("rb") as file:
        if file.seek(0, 2) < math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize:
            raise cut_short(pixels)


def _partner(path: Path, kind: str) -> Path | None:
    stem = _PAIRED.sub("", path.name)
    names = (f"{stem}.{ending}" for ending in (kind, kind.upper(), f"{kind}.gz"))
    return next((path.with_name(name) for name in names if path.with_name(name).exists()), None)


def _text(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES).decode(errors="replace")
