"""A folder of numbered slices as one stack."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_tta.errors import TTAError
from napari_tta.io.limits import check_size
from napari_tta.io.scan import Scan


def read_stack(files: list[Path], read: Callable[[Path], Scan]) -> Scan:
    folder = files[0].parent
    ordered = _by_number(files)
    first = read(ordered[0])
    if "Z" in first.axes or len(first.grid_axes) > 2 + first.axes.count("?"):
        raise TTAError(f"{ordered[0].name} is a stack itself, so {folder.name} is not a folder of slices.")
    check_size((len(ordered), *first.data.shape), folder.name)
    data = np.empty((len(ordered), *first.data.shape), first.data.dtype)
    for index, file in enumerate(ordered):
        plane = read(file).data
        if (plane.shape, plane.dtype) != (first.data.shape, first.data.dtype):
            raise TTAError(f"{file.name} differs in shape or type from {ordered[0].name}, so they do not stack.")
        data[index] = plane
    return replace(first, data=data, axes="Z" + first.axes)


def _by_number(files: list[Path]) -> list[Path]:
    """The names must differ in one number alone, which counts up evenly."""
    parts = [re.split(r"(\d+)", file.name.casefold()) for file in files]
    varying = [column for column in zip(*parts, strict=False) if len(set(column)) > 1]
    if len({len(part) for part in parts}) > 1 or len(varying) != 1 or not varying[0][0].isdecimal():
        raise TTAError(f"The images in {files[0].parent.name} are not slices whose names differ in one number.")
    numbered = sorted(zip(map(int, varying[0]), files, strict=True))
    steps = np.diff([number for number, _ in numbered])
    if steps.min() != steps.max() or steps.min() == 0:
        raise TTAError(f"A slice is missing or doubled after {numbered[int(np.argmax(steps != steps.min()))][1].name}.")
    return [file for _, file in numbered]
