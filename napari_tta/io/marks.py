"""Marks: a user's corrections, as whole numbers on the mask's grid. 0 is unknown, and 1 + k is class k."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_tta.errors import TTAError, explained
from napari_tta.io.files import is_result, split_name
from napari_tta.io.labels import aligned_with, in_order_of, read_labels
from napari_tta.io.scan import Scan

UNKNOWN, BACKGROUND = 0, 1
_ENDING = "_marks"


def checked_marks(marks: Any, shape: Sequence[int], classes: int) -> np.ndarray:
    """A copy in the narrowest type, for a mask of that shape. `classes` counts the background too."""
    with explained("Cannot read the marks"):
        array = np.asarray(marks)
    if array.shape != tuple(shape):
        raise TTAError(f"The marks have shape {array.shape}, but the image's mask has {tuple(shape)}.")
    meaning = f"0 is unmarked, 1 the background and {'2 the structure' if classes == 2 else f'2 to {classes} a class'}"
    if array.dtype.kind not in "iuf":
        raise TTAError(f"Marks are whole numbers, not {array.dtype}: {meaning}.")
    values = np.unique(array[array != UNKNOWN])
    if not values.size:
        raise TTAError(f"The marks are all empty: {meaning}.")
    if (strange := values[~np.isin(values, range(classes + 1))]).size:
        raise TTAError(f"The marks hold {strange[-1]:g}, which is no class of this model: {meaning}.")
    return array.astype(np.min_scalar_type(classes))


def marks_for(image: Scan, marks: Any, classes: int) -> np.ndarray:
    """Checked marks for an image with named axes, from an array, a scan or a file."""
    if isinstance(marks, str | PathLike):
        marks = read_labels(Path(marks))
    if isinstance(marks, Scan):
        marks = in_order_of(aligned_with(marks, image), image).data
    return checked_marks(marks, [image.sizes[axis] for axis in image.grid_axes], classes)


def saved_marks(mask_path: Path, image: Scan, classes: int) -> np.ndarray | None:
    """The checked marks that lie beside the image's mask; None if there are none, or if all were erased."""
    path = marks_path(mask_path)
    if not path.exists() or not (marks := read_labels(path)).data.any():
        return None
    try:
        return marks_for(image, marks, classes)
    except TTAError as error:
        raise TTAError(f"{path.name} does not fit. {error}") from error


def obeyed(mask: np.ndarray, marks: np.ndarray, mask_values: Sequence[int]) -> np.ndarray:
    """A copy of the mask in which every marked pixel has its class. `mask_values` is the mask's value for each."""
    result, marked = mask.astype(np.result_type(mask, np.min_scalar_type(max(mask_values)))), marks != UNKNOWN
    result[marked] = np.asarray(mask_values)[marks[marked].astype(np.intp) - 1]
    return result


def marks_between(before: np.ndarray, after: np.ndarray, mask_values: Sequence[int]) -> np.ndarray:
    """The marks that painting on a mask implies: each changed pixel is marked with its new class."""
    if before.shape != after.shape:
        raise TTAError(f"The painted mask has shape {after.shape}, but the mask had {before.shape}.")
    changed = before != after
    marks = np.zeros(after.shape, np.min_scalar_type(len(mask_values)))
    marks[changed] = 1 + class_indices(after[changed], mask_values)
    return marks


def class_indices(mask: np.ndarray, mask_values: Sequence[int]) -> np.ndarray:
    """From a mask's values to the indices of their classes."""
    if (strange := mask[~np.isin(mask, mask_values)]).size:
        known = ", ".join(map(str, mask_values))
        raise TTAError(f"The mask holds {strange[0]:g}, which is no class of this model: its values are {known}.")
    indices = np.zeros(mask.shape, np.min_scalar_type(len(mask_values)))
    for index, value in enumerate(mask_values):
        indices[mask == value] = index
    return indices


def marks_path(mask_path: Path) -> Path:
    """Beside the mask and in its format: cell_mask.tif has cell_mask_marks.tif."""
    stem = split_name(mask_path)[0]
    return mask_path.with_name(f"{stem}{_ENDING}{mask_path.name[len(stem) :]}")


def is_marks_file(path: Path) -> bool:
    """Whether it is named as a mask's marks. A photograph called stretch_marks.png is not."""
    stem = split_name(path)[0]
    return stem.endswith(f"_mask{_ENDING}") or (stem.endswith(_ENDING) and is_result(path))
