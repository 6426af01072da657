"""Notice, without a label, that learning has destroyed the mask."""

import torch

from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.prediction import predict, probabilities_on
from napari_tta.engine.passes.step_model import StepModel
from napari_tta.engine.tuning import COLLAPSE_MAX_DICE, COLLAPSE_SMOOTHING_PIXELS
from napari_tta.postprocessing.class_maps import summands


def has_collapsed(batched: BatchedImage, model: StepModel, views: int) -> bool:
    if views not in model.collapsed:
        model.collapsed[views] = _differs_from_unlearned(batched, model, views)
    return model.collapsed[views]


def _differs_from_unlearned(batched: BatchedImage, model: StepModel, views: int) -> bool:
    """Judged on the windows that stand for the image."""
    if not batched.layout.batches:
        return False
    anchor, windows = model.unlearned(batched.network), batched.layout.reference
    expected = batched.cached(
        (anchor.serial, "reference"), lambda: probabilities_on(batched, anchor, windows, 1)[:, 0].cpu() < 0.5
    )
    foreground = summands(predict(batched, model, views))
    found = torch.stack([window.cut(foreground) for window in windows]).sum(dim=1) > 0.5
    overlap, volume = int((expected & found).sum()), int(expected.sum() + found.sum())
    return 2 * overlap + COLLAPSE_SMOOTHING_PIXELS < COLLAPSE_MAX_DICE * (volume + COLLAPSE_SMOOTHING_PIXELS)
