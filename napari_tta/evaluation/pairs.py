"""Files and their labels, which must lie on one grid."""

from dataclasses import replace
from pathlib import Path

from napari_tta.errors import TTAError
from napari_tta.io.axes import guess_axes, with_axes
from napari_tta.io.files import is_folder
from napari_tta.io.labels import aligned_with, in_order_of, read_labels
from napari_tta.io.pairing import files_to_pair, pair_files
from napari_tta.io.scan import Scan

Pair = tuple[Path, Path]


def find_pairs(files: Path, labels: Path) -> tuple[list[Pair], list[str]]:
    """Of two folders or two files; and a note if labels are left over."""
    if not (is_folder(files) or is_folder(labels)) and files.exists() and labels.exists():
        return [(files, labels)], []
    pairs = pair_files(files, labels)
    if left := sorted(set(files_to_pair(labels)) - {label for _, label in pairs}):
        return pairs, [f"Not scored for lack of a partner: {len(left)} of the label files, such as {left[0].name}."]
    return pairs, []


def read_masks(pair: Pair, axes: str | None) -> tuple[Scan, Scan]:
    """A prediction and its labels, with the same axes and the spacing of whichever has one."""
    predicted, truth = map(read_labels, pair)
    predicted = in_order_of(aligned_with(predicted, truth), truth)
    if predicted.data.shape != truth.data.shape:
        raise TTAError(
            f"{pair[0].name} has shape {predicted.data.shape}, but {pair[1].name} has {truth.data.shape}: "
            "save the prediction on the grid of its labels."
        )
    frame = predicted if predicted.geometry.spacing and not truth.geometry.spacing else truth
    # A mask has no channels, however short an axis is.
    guessed = guess_axes(frame.data.shape, frame.axes, channels=1)
    if "C" in guessed:
        guessed = "XYZT" if frame.geometry.is_oriented else "TZYX"[-len(guessed) :]
    frame = with_axes(frame, axes or guessed, channels=1)
    if "C" in frame.axes:
        raise TTAError(f"A mask has no channels, so its axes cannot be {frame.axes}.")
    return replace(frame, data=predicted.data), replace(frame, data=truth.data)
