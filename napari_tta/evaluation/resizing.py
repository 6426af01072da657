"""Masks resized to a network's grid, on which the papers score. That grid needs torch, unlike all other scoring."""

import numpy as np

from napari_tta.analysis.series import MaskSeries
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.grid import Grid
from napari_tta.training.examples import working_labels


def resized_frames(mask: Scan, card: ModelCard, values: tuple[int, ...]) -> MaskSeries:
    """A mask with one foreground value keeps its skeleton; otherwise the majority wins."""
    card = card.changed(outputs=len(values) + 1, label_values=(0, *values))
    grid = Grid.of(mask, card)
    return frames_of_samples(np.array(card.mask_values)[working_labels(mask, grid, card)], grid, mask)


def frames_of_samples(samples: np.ndarray, grid: Grid, scan: Scan) -> MaskSeries:
    """From (samples, *working shape). The slices of a volume are scored together."""
    across = [axis for axis in grid.stacked if axis != "T" and grid.sizes[axis] > 1]
    masks = samples.reshape(-1, *(grid.sizes[axis] for axis in across), *grid.working_shape)
    return MaskSeries(masks, (*map(scan.geometry.step, across), *grid.working_spacing), scan.geometry.unit)
