"""Labelled files to samples on the network's grid."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_tta.analysis.topology import keep_thin_structures
from napari_tta.errors import TTAError
from napari_tta.io.channels import for_model
from napari_tta.io.files import read_image
from napari_tta.io.labels import MOST_CLASSES, WHITES, aligned_with, foreground_values, in_order_of, read_labels
from napari_tta.io.scan import UNKNOWN_AXIS, Channel, Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.grid import Grid
from napari_tta.preprocessing.resampling import area_resize


@dataclass(frozen=True)
class Example:
    """One plane or volume to train on, with the class index of each pixel, on the network's grid."""

    image: Tensor
    """(channels, *shape)"""
    classes: Tensor
    """(1, *shape)"""


def read_case(
    image_path: Path, label_path: Path, axes: str | None = None, channel: Channel | None = None
) -> tuple[Scan, Scan]:
    """An image and its labels with the same axes, but for the image's channels."""
    image = read_image(image_path)
    labels = aligned_with(read_labels(label_path), image)
    # An axis that only the image has holds its channels.
    if "C" not in image.axes and image.data.ndim == labels.data.ndim + 1:
        for index, axis in enumerate(image.axes):
            if axis == UNKNOWN_AXIS and tuple(np.delete(image.data.shape, index)) == labels.data.shape:
                image = replace(image, axes=f"{image.axes[:index]}C{image.axes[index + 1 :]}")
                break
    is_guess = axes or UNKNOWN_AXIS in image.axes
    image = for_model(image, axes, channel, model_channels=1).in_memory()
    shape = tuple(image.sizes[axis] for axis in image.grid_axes)
    if not (is_guess and labels.data.shape == shape):
        labels = in_order_of(labels, image)
    if labels.data.shape != shape:
        raise TTAError(f"{label_path.name} has shape {labels.data.shape}, but {image_path.name} has {shape}.")
    return image, replace(image.on_grid(labels.data), path=label_path)


def label_values(labels: list[Scan]) -> tuple[int, ...]:
    """The mask value of each class. Black and white masks are binary, whichever number each file has for white."""
    values = foreground_values(labels)
    if not values:
        raise TTAError("The labels are all background.")
    if len(values) >= MOST_CLASSES:
        raise TTAError(f"Labels must have at most {MOST_CLASSES} classes, but these have {len(values) + 1}.")
    return (0, 1) if len(values) == 1 and values <= WHITES else (0, *sorted(values))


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
