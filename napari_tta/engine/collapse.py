"""Notice, without a label, that learning has destroyed the mask."""

import torch
from torch import Tensor

from napari_tta.engine.prediction import probabilities_on
from napari_tta.engine.workspace import Snapshot, Workspace
from napari_tta.methods.base import Outcome

# Sound adaptation refines the mask that the image's statistics alone give: their Dice stays far above this.
_LEAST_DICE = 0.5
_FEW_PIXELS = 50


def unlearned(workspace: Workspace, snapshot: Snapshot) -> Snapshot:
    """The source weights with the snapshot's kind of statistics."""
    return workspace.unlearned.setdefault(
        snapshot.norms, Snapshot({}, Outcome(workspace.network.source_weights), snapshot.norms)
    )


def has_collapsed(workspace: Workspace, snapshot: Snapshot, foreground: Tensor) -> bool:
    """`foreground` is the snapshot's prediction. It is judged on the windows that stand for the image."""
    if not workspace.layout.batches:
        return False
    anchor, windows = unlearned(workspace, snapshot), workspace.layout.reference
    expected = workspace.cached(
        (anchor.serial, "reference"), lambda: probabilities_on(workspace, anchor, windows, 1)[:, 0].cpu() < 0.5
    )
    found = torch.stack([window.cut(foreground) for window in windows]).sum(dim=1) > 0.5
    overlap, volume = int((expected & found).sum()), int(expected.sum() + found.sum())
    return 2 * overlap + _FEW_PIXELS < _LEAST_DICE * (volume + _FEW_PIXELS)
