"""Labelled files to samples on the network's grid."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_tta.analysis.topology import keep_thin_structures
from napari_tta.errors import TTAError
from napari_tta.io.axes import with_axes
from napari_tta.io.files import read_image
from napari_tta.io.labels import read_labels
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.grid import Grid
from napari_tta.preprocessing.resampling import area_resize

MAX_CLASSES = 128
_WHITE = 254


@dataclass(frozen=True)
class Example:
    image: Tensor
    """(channels, *shape)"""
    classes: Tensor
    """(1, *shape)"""


def read_case(image_path: Path, label_path: Path, axes: str | None = None) -> tuple[Scan, Scan]:
    """An image and its labels with the same axes, but for the image's channels."""
    image, labels = read_image(image_path), read_labels(label_path)
    # An axis that only the image has holds its channels.
    if "C" not in image.axes and image.data.ndim == labels.data.ndim + 1:
        for index, axis in enumerate(image.axes):
            if axis == UNKNOWN_AXIS and tuple(np.delete(image.data.shape, index)) == labels.data.shape:
                image = replace(image, axes=f"{image.axes[:index]}C{image.axes[index + 1 :]}")
                break
    image = with_axes(image, axes, channels=1)
    shape = tuple(image.sizes[axis] for axis in image.grid_axes)
    if labels.data.shape != shape:
        raise TTAError(f"{label_path.name} has shape {labels.data.shape}, but {image_path.name} has {shape}.")
    return image, image.on_grid(labels.data)


def label_values(labels: list[Scan]) -> tuple[int, ...]:
    """The mask value of each class. Black and white masks are binary, whether white is 254 or 255."""
    values = np.unique(np.concatenate([[0], *(np.unique(scan.data) for scan in labels)]))
    if len(values) > MAX_CLASSES or (values < 0).any() or (values != values.round()).any():
        raise TTAError(
            f"Labels must be at most {MAX_CLASSES} whole numbers from 0 up, "
            f"but these have {len(values)} values from {values[0]:g} to {values[-1]:g}."
        )
    if len(values) == 1:
        raise TTAError("The labels are all background.")
    return (0, 1) if values[1] >= _WHITE and values[-1] <= 255 else tuple(map(int, values))


def working_labels(labels: Scan, grid: Grid, card: ModelCard) -> np.ndarray:
    """Class indices as (samples, *working_shape)."""
    samples = grid.samples(labels)[..., 0]

    def coverage(members: np.ndarray) -> np.ndarray:
        return area_resize(members[:, None].astype(np.float32), grid.working_shape)[:, 0]

    if card.classes == 2:
        return np.stack([keep_thin_structures(sample) for sample in coverage(samples != 0)]).astype(np.uint8)
    return np.argmax([coverage(samples == value) for value in card.mask_values], axis=0).astype(np.uint8)


def examples_of(image: Scan, labels: Scan, card: ModelCard) -> list[Example]:
    grid = Grid.of(image, card)
    classes = torch.from_numpy(working_labels(labels, grid, card))[:, None]
    return [Example(*pair) for pair in zip(grid.to_network(image, card), classes, strict=True)]
