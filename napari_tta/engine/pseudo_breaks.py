"""A step's pseudo-breaks, in the image's own coordinates."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from torch import Tensor

from napari_tta.analysis.topology import is_bridged
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.layout import Window
from napari_tta.engine.passes.step_model import StepModel
from napari_tta.engine.student import as_bytes
from napari_tta.methods.base import PseudoBreaks


@dataclass(frozen=True)
class PseudoBreak:
    """A window in which TopoTTA faded a structure on purpose, and the donor window whose background it used."""

    window: np.ndarray
    """Two opposite corners, each with a coordinate for every axis of the mask."""
    donor: np.ndarray
    bridged: bool
    """Whether the student, before this update, kept the structure in one piece across the window."""

    @property
    def centre(self) -> np.ndarray:
        return self.window.mean(axis=0)


@dataclass(frozen=True, eq=False)
class CloseUp:
    """A window's pixels, and a prediction on them."""

    picture: np.ndarray
    """In 8 bits, with colours as a last axis if it has any."""
    prediction: np.ndarray
    """255 on the foreground."""


def valid_breaks(model: StepModel) -> list[tuple[Window, PseudoBreaks, int, int]]:
    """For each pseudo-break: its window of the image, its batch's buffers, and its two indices in those."""
    return [
        (windows[image], breaks, image, index)
        for windows, update in model.updates.items()
        if (breaks := update.breaks) is not None and breaks.student_foreground is not None
        for image, index in breaks.valid.nonzero().tolist()
    ]


def list_breaks(batched: BatchedImage, model: StepModel) -> list[PseudoBreak]:
    found = []
    on_host = cache(lambda tensor: tensor.cpu().numpy())
    for place, breaks, image, index in valid_breaks(model):
        point, corner, donor_corner = (
            on_host(at)[image, index] for at in (breaks.points, breaks.windows, breaks.donors)
        )
        box = (image, *map(slice, corner, corner + breaks.shape))
        window, donor = (
            np.array([batched.grid.locate(place.sample, place.corner + at) for at in (start, start + breaks.shape)])
            for start in (corner, donor_corner)
        )
        teacher, student = (on_host(mask)[box] for mask in (breaks.teacher_foreground, breaks.student_foreground))
        bridged = is_bridged(teacher, student, tuple(point - corner))
        found.append(PseudoBreak(np.sort(window, axis=0), np.sort(donor, axis=0), bridged))
    return found


def close_up(batched: BatchedImage, model: StepModel, number: int) -> tuple[CloseUp, CloseUp, CloseUp]:
    """The original and the donor window as the teacher saw them, and the faded window as the student did.

    Of a volume, the plane through the key point.
    """
    grid = batched.grid
    window, breaks, image, index = valid_breaks(model)[number]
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

    convert = as_bytes(batched)
    pictures = window.cut(batched.samples), breaks.hard_images[image]
    plain, hard = (convert(one[None])[0] for one in pictures)
    teacher, student = breaks.teacher_foreground[image], breaks.student_foreground[image]
    return patch(plain, teacher, own), patch(plain, teacher, donor), patch(hard, student, own)
