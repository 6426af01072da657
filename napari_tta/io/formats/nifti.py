"""NIfTI, in nibabel's order of axes."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.orientations import axcodes2ornt, ornt_transform

from napari_tta.io.limits import check_size
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.units import convert_length

SUFFIXES = (".nii.gz", ".nii")

_UNITS = {"meter": "m", "mm": "mm", "micron": "µm"}
_SECONDS = {"msec": 1e-3, "usec": 1e-6}


def read(path: Path) -> Scan:
    image: Any = nib.load(path, mmap=False)
    check_size(image.shape, path.name)
    data = np.asanyarray(image.dataobj)
    # The standard reserves the fourth axis for time, but channels are often stored there too.
    axes = "XYZTC" if data.ndim == 5 else f"XYZ{UNKNOWN_AXIS}"[: data.ndim]
    length_unit, time_unit = image.header.get_xyzt_units()
    zooms = dict(zip(axes, map(float, image.header.get_zooms()), strict=False))
    spacing = {
        axis: step if axis in "XYZ" else step * _SECONDS.get(time_unit, 1)
        for axis, step in zooms.items()
        if step > 0 and axis != "C"
    }
    if data.dtype.names:
        data, axes = np.stack([data[colour] for colour in data.dtype.names], axis=-1), axes + "C"
    rgb = bool(image.get_data_dtype().names)
    return Scan(data, axes, spacing, unit=_UNITS.get(length_unit), header=image.header, path=path, rgb=rgb)


def oriented_axes(scan: Scan, orientation: str | None) -> tuple[dict[str, str], str]:
    """For X, Y and Z to point as in "RAS": which of the scan's axes each is, and those that run the other way."""
    if orientation is None or scan.header is None:
        return {axis: axis for axis in "XYZ"}, ""
    present = nib.io_orientation(scan.header.get_best_affine())
    turns = list(zip("XYZ", ornt_transform(present, axcodes2ornt(tuple(orientation))), strict=True))
    return {"XYZ"[int(to)]: axis for axis, (to, _) in turns}, "".join(axis for axis, (_, sign) in turns if sign < 0)


def write(path: Path, scan: Scan) -> None:
    # Whatever follows the spatial axes must not slip into the place of Z.
    order = ("XY" if set(scan.axes) == set("XY") else "XYZ") + "".join(axis for axis in "TC" if axis in scan.axes)
    data = scan.expanded(order)
    image = _with_new_header(data, scan) if scan.header is None else _with_source_header(data, scan.header)
    nib.save(image, path)


def _with_source_header(data: np.ndarray, source: Any) -> nib.Nifti1Image:
    kind = nib.Nifti2Image if isinstance(source, nib.Nifti2Header) else nib.Nifti1Image
    # With no affine given, the header's own qform and sform are kept as they are, codes included.
    image = kind(data, None, source, dtype=data.dtype)
    image.header["cal_min"] = image.header["cal_max"] = 0  # The image's display window would hide a mask.
    image.header.set_intent("none")
    return image


def _with_new_header(data: np.ndarray, scan: Scan) -> nib.Nifti1Image:
    factor = convert_length(1, scan.unit, "mm") if scan.unit else 1
    affine = np.diag([*(factor * scan.spacing.get(axis, 1) for axis in "XYZ"), 1.0])
    affine[:3, 3] = [factor * scan.origin.get(axis, 0) for axis in "XYZ"]
    # ITK-SNAP and 3D Slicer lay a TIFF out along left, posterior and superior; NIfTI counts right and anterior.
    affine[:2] *= -1
    image = nib.Nifti1Image(data, affine, dtype=data.dtype)
    image.set_qform(affine, "aligned")
    if "T" in scan.axes:
        image.header["pixdim"][4] = scan.spacing.get("T", 1)
    image.header.set_xyzt_units("mm" if scan.unit else "unknown", "sec" if "T" in scan.spacing else "unknown")
    return image
