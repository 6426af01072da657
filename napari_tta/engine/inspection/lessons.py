"""What the student was given in a step: its pseudo-label, and a pseudo-break close up."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_tta.engine.inspection.breaks import as_bytes, hard_images, valid_breaks
from napari_tta.engine.step import Step
from napari_tta.models.runtime.network import cropped
from napari_tta.postprocessing.decoding import on_image_grid


@dataclass(frozen=True, eq=False)
class CloseUp:
    picture: np.ndarray
    """In 8 bits, with colours as a last axis if it has any."""
    prediction: np.ndarray
    """255 on the foreground."""


def pseudo_label(step: Step) -> np.ndarray | None:
    """In the mask's values, and background wherever the step did not adapt. None if the step taught no label."""
    workspace, grid = step.workspace, step.workspace.grid
    taught = {key: one.pseudo_label for key, one in step.snapshot.outcomes.items() if one.pseudo_label is not None}
    if not taught:
        return None
    canvas = torch.zeros(len(workspace.samples), 1, *grid.working_shape, dtype=torch.uint8)
    for windows, labels in taught.items():
        for window, classes in zip(windows, labels.cpu(), strict=True):
            target = window.of(canvas)
            target.copy_(cropped(classes[None], target.shape))
    values = workspace.network.card.mask_values
    table = np.array(values, np.min_scalar_type(max(values)))

    def convert(chunk: Tensor) -> np.ndarray:
        return table[functional.interpolate(chunk.float(), grid.sample_shape, mode="nearest-exact")[:, 0].long()]

    return on_image_grid(grid, canvas, convert, table.dtype, values[0])


def close_up(step: Step, number: int) -> tuple[CloseUp, CloseUp, CloseUp]:
    """Of one of `step.pseudo_breaks`: the original and the donor as the teacher saw them, and the student's hard patch.

    Of a volume, the plane through the key point.
    """
    workspace, grid = step.workspace, step.workspace.grid
    window, breaks, image, index = valid_breaks(step.snapshot)[number]
    assert breaks.student_foreground is not None
    own, donor, point = (corners[image, index].tolist() for corners in (breaks.windows, breaks.donors, breaks.points))
    order = [grid.seen.index(axis) for axis in grid.sizes if axis in grid.seen]
    flipped = [1 + axis for axis, name in enumerate(grid.seen) if name in grid.flipped]
    across = order[0] if len(order) == 3 else None

    def cut(channels: Tensor, corner: list[int]) -> np.ndarray:
        box = [slice(start, start + side) for start, side in zip(corner, breaks.shape, strict=True)]
        part = channels[:, *box].cpu()
        if across is not None:
            part = part.narrow(1 + across, point[across] - own[across], 1)
        shown = part.flip(flipped).permute(*(1 + axis for axis in order), 0).numpy()
        return shown if across is None else shown[0]

    def patch(picture: Tensor, prediction: Tensor, corner: list[int]) -> CloseUp:
        pixels = cut(picture, corner)
        found = cut(prediction[None], corner)[..., 0] * np.uint8(255)
        return CloseUp(pixels if pixels.shape[-1] == 3 else pixels[..., 0], found)

    convert = as_bytes(workspace)
    pictures = window.cut(workspace.samples), hard_images(step.snapshot, breaks)[image]
    plain, hard = (convert(one[None])[0] for one in pictures)
    teacher, student = breaks.teacher_foreground[image], breaks.student_foreground[image]
    return patch(plain, teacher, own), patch(plain, teacher, donor), patch(hard, student, own)
