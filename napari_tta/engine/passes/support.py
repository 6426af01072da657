"""How far a step's model finds its mask again on a resized image, from which the verdict is made."""

from dataclasses import replace

import torch

from napari_tta.calibration.tuning import VERDICT_ZOOM
from napari_tta.calibration.verdict import support, support_tallies
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.layout import Window
from napari_tta.engine.passes.prediction import logits_on, predict
from napari_tta.engine.passes.step_model import StepModel
from napari_tta.engine.tuning import VERDICT_MAX_BATCHES
from napari_tta.models.runtime.padding import pad_far_edges
from napari_tta.postprocessing.class_maps import ClassMaps, each_class, summands
from napari_tta.preprocessing.grid import zoomed_shape
from napari_tta.preprocessing.resampling import interpolate


def mask_support(batched: BatchedImage, model: StepModel, views: int) -> float:
    return batched.cached((model.serial, "support", views), lambda: _support(batched, model, views))


@torch.no_grad()
def _support(batched: BatchedImage, model: StepModel, views: int) -> float:
    """Of an image of many batches, on some that are drawn evenly from its foreground."""
    foreground, batches = predict(batched, model, views), model.batches(batched.layout)
    running = torch.tensor([_found(summands(foreground), windows) for windows in batches]).cumsum(0)
    marks = (torch.arange(VERDICT_MAX_BATCHES) + 0.5) / VERDICT_MAX_BATCHES * running[-1]
    tallies = torch.zeros(2, foreground.shape[1])
    for index in torch.searchsorted(running, marks).unique().tolist():
        windows = batches[index]
        batch, plain = batched.batch(windows, model.policy), torch.stack([_cut(foreground, one) for one in windows])
        shape = tuple(batch.images.shape[2:])
        resized = replace(batch, images=interpolate(batch.images, zoomed_shape(shape, VERDICT_ZOOM, batch.spacing)))
        again = interpolate(logits_on(batched, model.update_for(windows), resized), shape).softmax(dim=1).cpu()
        tallies += support_tallies(torch.cat([1 - plain.sum(dim=1, keepdim=True), plain], dim=1), again)
    return support(tallies)


def _cut(foreground: ClassMaps, window: Window) -> torch.Tensor:
    """(foreground classes, *the window's shape)"""
    part = foreground[window.sample : window.sample + 1, :, *window.box]
    return pad_far_edges(torch.cat(list(each_class(part)), dim=1), window.shape)[0]


def _found(foreground: torch.Tensor, windows: tuple[Window, ...]) -> float:
    return float(sum((window.of(foreground).sum(dim=0) > 0.5).sum() for window in windows))
