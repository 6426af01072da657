"""Masks as the planes or volumes on which they are scored: on their own grid, or resized as the papers do."""

from napari_tta.analysis.series import MaskSeries
from napari_tta.evaluation.regions import Regions
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard


def frames_of(mask: Scan, regions: Regions, scoring: ModelCard | None) -> MaskSeries:
    """At the size of the `scoring` card or, without one, on the mask's own grid."""
    mask = mask.on_grid(regions.unified(mask.data))
    if scoring is None:
        return MaskSeries.of(mask)
    from napari_tta.evaluation.resizing import resized_frames  # It loads torch.

    return resized_frames(mask, scoring, regions.values)


def scoring_card(size: int, dimensions: int, like: ModelCard | None = None) -> ModelCard:
    """It resizes the whole image along the axes that a network of so many dimensions, or the model `like`, sees."""
    seen = like.model_dump(include={"plane", "axis_order", "orientation"}) if like else {}
    return ModelCard.model_validate({"dimensions": dimensions, "channels": 1, "outputs": 1, "size": size, **seen})
