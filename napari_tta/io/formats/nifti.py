"""NIfTI, in nibabel's order of axes."""

from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from napari_tta.io.formats import SOFTWARE
from napari_tta.io.geometry import Geometry
from napari_tta.io.limits import check_size
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.stored_image import StoredImage
from napari_tta.io.units import convert_length, seconds_in

SUFFIXES = WRITTEN = (".nii.gz", ".nii")

# By the bits of the header's code. nibabel refuses the whole of a code that has a part outside the standard.
_LENGTH_BITS, _LENGTH_UNITS = 0b000111, {1: "m", 2: "mm", 3: "µm"}
_TIME_BITS, _TIME_UNITS = 0b111000, {16: "ms", 24: "µs"}


def images(path: Path) -> list[StoredImage]:
    return [StoredImage(path, partial(_read, path))]


def _read(path: Path) -> Scan:
    image: Any = nib.load(path, mmap=False)
    check_size(image.shape, path.name)
    data = np.asanyarray(image.dataobj)
    # The standard reserves the fourth axis for time, but channels are often stored there too.
    axes = "XYZTC" if data.ndim == 5 else f"XYZ{UNKNOWN_AXIS}"[: data.ndim]
    geometry = _geometry(image.header, axes)
    if data.dtype.names:
        data, axes = np.stack([data[colour] for colour in data.dtype.names], axis=-1), axes + "C"
    rgb = bool(image.get_data_dtype().names)
    return Scan(data, axes, geometry, rgb=rgb)


def software(path: Path) -> str:
    image: Any = nib.load(path)
    return image.header.get_intent()[2]


def write(path: Path, scan: Scan) -> None:
    # Whatever follows the spatial axes must not slip into the place of Z.
    order = ("XY" if set(scan.axes) == set("XY") else "XYZ") + "".join(axis for axis in "TC" if axis in scan.axes)
    data, geometry = scan.expanded(order), scan.geometry
    is_from_nifti = isinstance(geometry.file_header, nib.Nifti1Header)
    image = _with_source_header(data, geometry) if is_from_nifti else _with_new_header(data, geometry)
    image.header.set_intent("none", name=SOFTWARE)
    nib.save(image, path)


def _geometry(header: Any, axes: str) -> Geometry:
    code = int(header["xyzt_units"])
    spacing = {
        axis: step if axis in "XYZ" else step * seconds_in(_TIME_UNITS.get(code & _TIME_BITS))
        for axis, step in zip(axes, map(float, header.get_zooms()), strict=False)
        if step > 0 and axis != "C"
    }
    return Geometry.from_affine(header.get_best_affine(), spacing, _LENGTH_UNITS.get(code & _LENGTH_BITS), header)


def _with_source_header(data: np.ndarray, geometry: Geometry) -> nib.Nifti1Image:
    """Viewers differ in whether they go by the qform or the sform, so both are kept, with their codes."""
    source = geometry.file_header
    kind = nib.Nifti2Image if isinstance(source, nib.Nifti2Header) else nib.Nifti1Image
    image = kind(data, None, source, dtype=data.dtype)
    image.header["cal_min"] = image.header["cal_max"] = 0  # The image's display window would hide a mask.
    whole = source.get_best_affine()
    corner = np.round(np.linalg.pinv(whole[:3, :3]) @ (geometry.affine - whole)[:3, 3])
    if corner.any():  # A crop.
        shift = nib.affines.from_matvec(np.eye(3), corner)
        image.header.set_qform(source.get_qform() @ shift, int(source["qform_code"]))
        image.header.set_sform(source.get_sform() @ shift, int(source["sform_code"]))
    return image


def _with_new_header(data: np.ndarray, geometry: Geometry) -> nib.Nifti1Image:
    affine = geometry.affine
    affine[:3] *= convert_length(1, geometry.unit, "mm") if geometry.unit else 1
    image = nib.Nifti1Image(data, affine, dtype=data.dtype)
    image.set_qform(affine, "aligned")
    if data.ndim > 3:
        image.header["pixdim"][4] = geometry.spacing.get("T", 1)
    image.header.set_xyzt_units("mm" if geometry.unit else "unknown", "sec" if "T" in geometry.spacing else "unknown")
    return image
