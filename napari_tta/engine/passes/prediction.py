"""A model state's probabilities on all of an image."""

from dataclasses import replace

import torch
from torch import Tensor

from napari_tta.engine.passes.batched_image import BatchedImage, StepModel
from napari_tta.engine.passes.layout import Window
from napari_tta.errors import TTAError
from napari_tta.methods.views import mean_over_symmetries


def predict(workspace: BatchedImage, snapshot: StepModel, views: int) -> Tensor:
    """Of all classes but the background: (samples, classes − 1, *working shape)."""
    return workspace.cached((snapshot.serial, "foreground", views), lambda: _predict(workspace, snapshot, views))


@torch.no_grad()
def _predict(workspace: BatchedImage, snapshot: StepModel, views: int) -> Tensor:
    card, layout = workspace.network.card, workspace.layout
    canvas = workspace.canvas(card.classes - 1)
    # nnU-Net blends its windows' logits.
    covered = workspace.canvas(1) if card.patch and not layout.tiling.is_whole else None
    for windows in snapshot.batches(layout):
        probabilities = probabilities_on(workspace, snapshot, windows, views)
        if covered is None:
            workspace.paste(canvas, windows, probabilities[:, 1:])
        else:
            logits = probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()
            workspace.paste(canvas, windows, logits[:, 1:] - logits[:, :1])
            workspace.paste(covered, windows, torch.ones_like(logits[:, :1]))
    if covered is not None:
        # Windows without contrast were left out, and count as background.
        odds = canvas.div_(covered.clamp_min(torch.finfo(covered.dtype).tiny))
        canvas = torch.cat([torch.zeros_like(covered), odds], dim=1).softmax(dim=1)[:, 1:] * covered.clamp_max(1)
    if not canvas.sum().isfinite():
        raise TTAError("The network's output is not finite: lower the learning rate, or check the normalisation.")
    return canvas


@torch.no_grad()
def probabilities_on(workspace: BatchedImage, snapshot: StepModel, windows: tuple[Window, ...], views: int) -> Tensor:
    outcome, batch = snapshot.outcome_for(windows), workspace.batch(windows, snapshot.norms)

    def logits(images: Tensor) -> Tensor:
        if outcome.predict:
            return outcome.predict(replace(batch, images=images))
        return workspace.network.logits(images, outcome.weights, *outcome.patches(batch))

    return mean_over_symmetries(logits, batch, views, workspace.network.card, turns=snapshot.turns)
