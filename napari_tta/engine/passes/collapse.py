"""Notice, without a label, that learning has destroyed the mask."""

import torch

from napari_tta.engine.passes.batched_image import BatchedImage, StepModel
from napari_tta.engine.passes.prediction import predict, probabilities_on

# Sound adaptation refines the mask that the image's statistics alone give: their Dice stays far above this.
_LEAST_DICE = 0.5
_FEW_PIXELS = 50


def has_collapsed(workspace: BatchedImage, snapshot: StepModel, views: int) -> bool:
    if views not in snapshot.collapsed:
        snapshot.collapsed[views] = _differs_from_unlearned(workspace, snapshot, views)
    return snapshot.collapsed[views]


def _differs_from_unlearned(workspace: BatchedImage, snapshot: StepModel, views: int) -> bool:
    """Judged on the windows that stand for the image."""
    if not workspace.layout.batches:
        return False
    anchor, windows = snapshot.unlearned(workspace.network), workspace.layout.reference
    expected = workspace.cached(
        (anchor.serial, "reference"), lambda: probabilities_on(workspace, anchor, windows, 1)[:, 0].cpu() < 0.5
    )
    foreground = predict(workspace, snapshot, views)
    found = torch.stack([window.cut(foreground) for window in windows]).sum(dim=1) > 0.5
    overlap, volume = int((expected & found).sum()), int(expected.sum() + found.sum())
    return 2 * overlap + _FEW_PIXELS < _LEAST_DICE * (volume + _FEW_PIXELS)
