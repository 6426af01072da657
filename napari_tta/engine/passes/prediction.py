"""A model state's probabilities on all of an image."""

from dataclasses import replace

import torch
from torch import Tensor

from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.layout import Window
from napari_tta.engine.passes.step_model import StepModel
from napari_tta.errors import TTAError
from napari_tta.methods.base import Batch, UpdateResult
from napari_tta.methods.views import mean_over_symmetries
from napari_tta.postprocessing.class_maps import ClassMaps, summands


def predict(batched: BatchedImage, model: StepModel, views: int) -> ClassMaps:
    """Of all classes but the background: (samples, classes − 1, *working shape)."""
    return batched.cached((model.serial, "foreground", views), lambda: _predict(batched, model, views))


@torch.no_grad()
def _predict(batched: BatchedImage, model: StepModel, views: int) -> ClassMaps:
    card, layout = batched.network.card, batched.layout
    canvas = batched.class_canvas()
    # nnU-Net blends its windows' logits, which takes those of all classes.
    blends_logits = card.patch and not layout.tiling.is_whole and isinstance(canvas, Tensor)
    covered = batched.canvas(1) if blends_logits else None
    for windows in model.batches(layout):
        probabilities = probabilities_on(batched, model, windows, views)
        if covered is None:
            batched.paste(canvas, windows, probabilities[:, 1:])
        else:
            logits = probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()
            batched.paste(canvas, windows, logits[:, 1:] - logits[:, :1])
            batched.paste(covered, windows, torch.ones_like(logits[:, :1]))
    if covered is not None:
        # Windows without contrast were left out, and count as background.
        odds = summands(canvas).div_(covered.clamp_min(torch.finfo(covered.dtype).tiny))
        canvas = torch.cat([torch.zeros_like(covered), odds], dim=1).softmax(dim=1)[:, 1:] * covered.clamp_max(1)
    if not summands(canvas).sum().isfinite():
        raise TTAError("The network's output is not finite: lower the learning rate, or check the normalisation.")
    return canvas


@torch.no_grad()
def probabilities_on(batched: BatchedImage, model: StepModel, windows: tuple[Window, ...], views: int) -> Tensor:
    update, batch = model.update_for(windows), batched.batch(windows, model.policy)

    def logits(images: Tensor) -> Tensor:
        return logits_on(batched, update, replace(batch, images=images))

    return mean_over_symmetries(logits, batch, views, batched.network.card, turns=model.turns)


def logits_on(batched: BatchedImage, update: UpdateResult, batch: Batch) -> Tensor:
    if update.predict:
        return update.predict(batch)
    return batched.network.logits(batch.images, update.weights, *update.patches(batch))
