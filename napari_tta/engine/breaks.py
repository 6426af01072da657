"""A step's pseudo-breaks, in the image's own coordinates."""

from dataclasses import dataclass

import numpy as np
import torch

from napari_tta.engine.maps import on_image_grid
from napari_tta.engine.workspace import Snapshot, Workspace
from napari_tta.metrics.topology import is_bridged
from napari_tta.models.network import cropped


@dataclass(frozen=True)
class PseudoBreak:
    window: np.ndarray
    """Two opposite corners, each with a coordinate for every axis of the mask."""
    donor: np.ndarray
    bridged: bool
    """Whether the student, before this update, kept the structure in one piece across the window."""


def list_breaks(workspace: Workspace, snapshot: Snapshot) -> list[PseudoBreak]:
    found = []
    for windows, outcome in snapshot.outcomes.items():
        if (breaks := outcome.breaks) is None or breaks.student_foreground is None:
            continue
        points, corners, donors, teacher, student = (
            tensor.cpu().numpy()
            for tensor in (
                breaks.points,
                breaks.windows,
                breaks.donors,
                breaks.teacher_foreground,
                breaks.student_foreground,
            )
        )
        for image, index in breaks.valid.nonzero().tolist():
            corner, place = corners[image, index], windows[image]
            box = (image, *map(slice, corner, corner + breaks.shape))
            window, donor = (
                np.array(
                    [workspace.grid.locate(place.sample, place.corner + at) for at in (start, start + breaks.shape)]
                )
                for start in (corner, donors[image, index])
            )
            bridged = is_bridged(teacher[box], student[box], tuple(points[image, index] - corner))
            found.append(PseudoBreak(np.sort(window, axis=0), np.sort(donor, axis=0), bridged))
    return found


def seen_image(workspace: Workspace, snapshot: Snapshot) -> np.ndarray:
    """The network's input with this step's pseudo-breaks in it, as 8-bit RGB if it is in colour and else as grey."""
    samples, grid = workspace.samples, workspace.grid
    in_colour = workspace.scan.rgb and samples.shape[1] == 3
    low, high = float(samples.min()), float(samples.max())

    def as_bytes(images: torch.Tensor) -> torch.Tensor:
        shown = images if in_colour else images.mean(dim=1, keepdim=True)
        return (shown - low).mul_(255 / ((high - low) or 1)).clamp_(0, 255).to(torch.uint8)

    canvas = torch.cat([as_bytes(chunk) for chunk in samples.split(8)])
    for windows, outcome in snapshot.outcomes.items():
        if outcome.breaks:
            for window, hard in zip(windows, as_bytes(outcome.breaks.hard_images).cpu(), strict=True):
                target = window.of(canvas)
                target.copy_(cropped(hard, target.shape))
    colours = [
        on_image_grid(grid, colour, lambda chunk: grid.to_sample_shape(chunk.float())[:, 0].numpy(), np.uint8)
        for colour in canvas.split(1, dim=1)
    ]
    return np.stack(colours, axis=-1) if in_colour else colours[0]
