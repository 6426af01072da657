"""What the student saw in a step, and the label that it was taught, on the image's grid."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.step_model import StepModel
from napari_tta.models.runtime.network import cropped
from napari_tta.postprocessing.decoding import on_image_grid


def pseudo_label(batched: BatchedImage, model: StepModel) -> np.ndarray | None:
    grid = batched.grid
    taught = {key: one.pseudo_label for key, one in model.updates.items() if one.pseudo_label is not None}
    if not taught:
        return None
    canvas = torch.zeros(len(batched.samples), 1, *grid.working_shape, dtype=torch.uint8)
    for windows, labels in taught.items():
        for window, classes in zip(windows, labels.cpu(), strict=True):
            target = window.of(canvas)
            target.copy_(cropped(classes[None], target.shape))
    values = batched.network.card.mask_values
    table = np.array(values, np.min_scalar_type(max(values)))

    def convert(chunk: Tensor) -> np.ndarray:
        return table[functional.interpolate(chunk.float(), grid.sample_shape, mode="nearest-exact")[:, 0].long()]

    return on_image_grid(grid, canvas, convert, table.dtype, values[0])


def seen_image(batched: BatchedImage, model: StepModel) -> np.ndarray:
    """The network's input with this step's pseudo-breaks in it, in 8 bits."""
    grid, convert = batched.grid, as_bytes(batched)
    canvas = torch.cat([convert(chunk) for chunk in batched.samples.split(8)])
    for windows, update in model.updates.items():
        if update.breaks:
            for window, hard in zip(windows, convert(update.breaks.hard_images).cpu(), strict=True):
                target = window.of(canvas)
                target.copy_(cropped(hard, target.shape))
    colours = [
        on_image_grid(grid, colour, lambda chunk: grid.to_sample_shape(chunk.float())[:, 0].numpy(), np.uint8)
        for colour in canvas.split(1, dim=1)
    ]
    return np.stack(colours, axis=-1) if len(colours) > 1 else colours[0]


def as_bytes(batched: BatchedImage) -> Callable[[torch.Tensor], torch.Tensor]:
    """Turns batches of the network's input into 8-bit RGB if the image is in colour, and else into grey."""
    samples = batched.samples
    in_colour = batched.image.scan.rgb and batched.network.card.image_channels == 3
    low, high = float(samples.min()), float(samples.max())

    def convert(images: torch.Tensor) -> torch.Tensor:
        shown = images if in_colour else images.mean(dim=1, keepdim=True)
        return (shown - low).mul_(255 / ((high - low) or 1)).clamp_(0, 255).to(torch.uint8)

    return convert
