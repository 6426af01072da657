"""A step's pseudo-breaks, in the image's own coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from napari_tta.analysis.topology import is_bridged
from napari_tta.calibration.tone import with_gamma
from napari_tta.engine.passes.batched_image import BatchedImage, StepModel
from napari_tta.engine.passes.layout import Window
from napari_tta.methods.base import PseudoBreaks
from napari_tta.models.runtime.network import cropped
from napari_tta.postprocessing.decoding import on_image_grid


@dataclass(frozen=True)
class PseudoBreak:
    window: np.ndarray
    """Two opposite corners, each with a coordinate for every axis of the mask."""
    donor: np.ndarray
    bridged: bool
    """Whether the student, before this update, kept the structure in one piece across the window."""

    @property
    def centre(self) -> np.ndarray:
        return self.window.mean(axis=0)


def valid_breaks(snapshot: StepModel) -> list[tuple[Window, PseudoBreaks, int, int]]:
    """For each pseudo-break: its window of the image, its batch's buffers, and its two indices in those."""
    return [
        (windows[image], breaks, image, index)
        for windows, outcome in snapshot.outcomes.items()
        if (breaks := outcome.breaks) is not None and breaks.student_foreground is not None
        for image, index in breaks.valid.nonzero().tolist()
    ]


def list_breaks(workspace: BatchedImage, snapshot: StepModel) -> list[PseudoBreak]:
    found = []
    on_host = cache(lambda tensor: tensor.cpu().numpy())
    for place, breaks, image, index in valid_breaks(snapshot):
        point, corner, donor_corner = (
            on_host(at)[image, index] for at in (breaks.points, breaks.windows, breaks.donors)
        )
        box = (image, *map(slice, corner, corner + breaks.shape))
        window, donor = (
            np.array([workspace.grid.locate(place.sample, place.corner + at) for at in (start, start + breaks.shape)])
            for start in (corner, donor_corner)
        )
        teacher, student = (on_host(mask)[box] for mask in (breaks.teacher_foreground, breaks.student_foreground))
        bridged = is_bridged(teacher, student, tuple(point - corner))
        found.append(PseudoBreak(np.sort(window, axis=0), np.sort(donor, axis=0), bridged))
    return found


def as_bytes(workspace: BatchedImage) -> Callable[[torch.Tensor], torch.Tensor]:
    """Turns batches of the network's input into 8-bit RGB if the image is in colour, and else into grey."""
    samples = workspace.samples
    in_colour = workspace.scan.rgb and samples.shape[1] == 3
    low, high = float(samples.min()), float(samples.max())

    def convert(images: torch.Tensor) -> torch.Tensor:
        shown = images if in_colour else images.mean(dim=1, keepdim=True)
        return (shown - low).mul_(255 / ((high - low) or 1)).clamp_(0, 255).to(torch.uint8)

    return convert


def hard_images(snapshot: StepModel, breaks: PseudoBreaks) -> torch.Tensor:
    """In the image's own tone."""
    return with_gamma(breaks.hard_images, 1 / snapshot.norms.gamma)


def seen_image(workspace: BatchedImage, snapshot: StepModel) -> np.ndarray:
    """The network's input with this step's pseudo-breaks in it, in 8 bits."""
    grid, convert = workspace.grid, as_bytes(workspace)
    canvas = torch.cat([convert(chunk) for chunk in workspace.samples.split(8)])
    for windows, outcome in snapshot.outcomes.items():
        if outcome.breaks:
            for window, hard in zip(windows, convert(hard_images(snapshot, outcome.breaks)).cpu(), strict=True):
                target = window.of(canvas)
                target.copy_(cropped(hard, target.shape))
    colours = [
        on_image_grid(grid, colour, lambda chunk: grid.to_sample_shape(chunk.float())[:, 0].numpy(), np.uint8)
        for colour in canvas.split(1, dim=1)
    ]
    return np.stack(colours, axis=-1) if len(colours) > 1 else colours[0]
