"""DICOM: a single file, or the slices of each series in the order of their positions."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_tta.errors import TTAError
from napari_tta.io.formats.itk import header_reader, scan_of, simple_itk
from napari_tta.io.limits import check_size
from napari_tta.io.scan import Scan
from napari_tta.io.stored_image import StoredImage
from napari_tta.io.tuning import UNEVEN_GAP_SHARE

SUFFIXES = (".dcm", ".dicom", ".ima")

_SERIES, _NUMBER, _DESCRIPTION, _INSTANCE, _POSITION = "0020|000e", "0020|0011", "0008|103e", "0020|0013", "0020|0032"
_ECHO, _IMAGE_TYPE = "0018|0086", "0008|0008"
_MARKER_END = 132


@dataclass(frozen=True)
class _Slice:
    """What one file's header says of its place in a series."""

    path: Path
    series: tuple
    """Equal for the slices of one volume."""
    title: str
    height: float = 0
    """In mm, across the slices."""
    instance: int = 0
    shape: tuple[int, ...] = ()


def has_marker(path: Path) -> bool:
    """A DICOMDIR is only an index of other files."""
    with suppress(OSError):
        if path.is_file() and path.name.upper() != "DICOMDIR":
            with path.open("rb") as file:
                return file.read(_MARKER_END)[_MARKER_END - 4 :] == b"DICM"
    return False


def is_stump(path: Path) -> bool:
    """Beside DICOM files, one of their kind that was cut off before its marker."""
    return not path.suffix.strip(".0123456789") and path.stat().st_size < _MARKER_END


def images(path: Path) -> list[StoredImage]:
    return [StoredImage(path, partial(_read_file, path))]


def series_of(files: list[Path]) -> list[StoredImage]:
    """Of files in one folder. One without a position, or with several frames, is an image by itself."""
    groups: dict[tuple, list[_Slice]] = defaultdict(list)
    for one in map(_slice, files):
        groups[one.series].append(one)
    return [
        StoredImage(files[0].parent, partial(_read_series, slices), slices[0].title, tuple(one.path for one in slices))
        for slices in groups.values()
    ]


def _slice(path: Path) -> _Slice:
    alone = _Slice(path, (path,), path.stem if path.suffix.lower() in SUFFIXES else path.name)
    try:
        reader = header_reader(path, "GDCMImageIO")
    except (OSError, ValueError):
        return alone  # It fails with its cause when it is read.

    def tag(key: str) -> str:
        return reader.GetMetaData(key).strip(" \0") if reader.HasMetaDataKey(key) else ""

    if not tag(_POSITION) or reader.GetSize()[2] > 1:
        return alone
    direction = np.reshape(reader.GetDirection(), (3, 3))
    return _Slice(
        path,
        (tag(_SERIES), tag(_ECHO), tag(_IMAGE_TYPE), reader.GetSize(), *direction.round(2).flat),
        "_".join(filter(None, [tag(_NUMBER), tag(_DESCRIPTION)])),
        round(float(direction[:, 2] @ reader.GetOrigin()), 3),
        int(tag(_INSTANCE)) if tag(_INSTANCE).isdecimal() else 0,
        reader.GetSize()[:2],
    )


def _read_file(path: Path) -> Scan:
    reader = header_reader(path, "GDCMImageIO")
    check_size((*reader.GetSize(), reader.GetNumberOfComponents()), path.name)
    with simple_itk():
        return scan_of(reader.Execute(), "mm")


def _read_series(slices: list[_Slice]) -> Scan:
    """Several slices at each position, as in a cine or a perfusion scan, are time points."""
    if len(slices) == 1:
        return _read_file(slices[0].path)
    check_size((len(slices), *slices[0].shape), slices[0].path.parent.name)
    slices = sorted(slices, key=lambda one: (one.height, one.instance))
    heights, firsts, counts = np.unique([one.height for one in slices], return_index=True, return_counts=True)
    gaps, odd = np.diff(heights), counts != counts.max()
    odd[1:] |= gaps > (1 + UNEVEN_GAP_SHARE) * gaps.min(initial=np.inf)
    if odd.any():
        near = slices[firsts[odd.argmax()]].path
        raise TTAError(
            f"The series in {near.parent.name} has a missing, doubled or unevenly spaced slice at {near.name}."
        )
    with simple_itk() as sitk:
        times = [[str(one.path) for one in slices[time :: counts[0]]] for time in range(counts[0])]
        scans = [scan_of(sitk.ReadImage(names, imageIO="GDCMImageIO"), "mm") for names in times]
    if len(scans) == 1:
        return scans[0]
    data = np.stack([scan.data for scan in scans], axis=3)
    return replace(scans[0], data=data, axes=scans[0].axes.replace("Z", "ZT"))
