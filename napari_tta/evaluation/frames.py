"""Masks as the planes or volumes on which they are scored: on their own grid, or resized as the papers do."""

import numpy as np

from napari_tta.analysis.series import MaskSeries
from napari_tta.evaluation.regions import Regions
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.grid import Grid
from napari_tta.training.examples import working_labels


def frames_of(mask: Scan, regions: Regions, scoring: ModelCard | None) -> MaskSeries:
    """At the size of the `scoring` card or, without one, on the mask's own grid."""
    mask = mask.on_grid(regions.unified(mask.data))
    return _resized_frames(mask, scoring, regions.values) if scoring else MaskSeries.of(mask)


def _resized_frames(mask: Scan, card: ModelCard, values: tuple[int, ...]) -> MaskSeries:
    """A mask with one foreground value keeps its skeleton; otherwise the majority wins."""
    card = card.changed(outputs=len(values) + 1, label_values=(0, *values))
    grid = Grid.of(mask, card)
    return frames_of_samples(np.array(card.mask_values)[working_labels(mask, grid, card)], grid, mask)


def frames_of_samples(samples: np.ndarray, grid: Grid, scan: Scan) -> MaskSeries:
    """From (samples, *working shape). The slices of a volume are scored together."""
    across = [axis for axis in grid.stacked if axis != "T" and grid.sizes[axis] > 1]
    masks = samples.reshape(-1, *(grid.sizes[axis] for axis in across), *grid.working_shape)
    return MaskSeries(masks, (*map(scan.geometry.step, across), *grid.working_spacing), scan.geometry.unit)


def scoring_card(size: int, dimensions: int, like: ModelCard | None = None) -> ModelCard:
    """It resizes the whole image along the axes that a network of so many dimensions, or the model `like`, sees."""
    seen = like.model_dump(include={"plane", "axis_order", "orientation"}) if like else {}
    return ModelCard.model_validate({"dimensions": dimensions, "channels": 1, "outputs": 1, "size": size, **seen})
