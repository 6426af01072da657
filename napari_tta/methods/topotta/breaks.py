"""Stage 2's hard samples: all pseudo-breaks of a batch in one operation of fixed shape, without leaving the device."""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from napari_tta.methods import tuning
from napari_tta.methods.base import PseudoBreaks
from napari_tta.methods.constants import device_constant
from napari_tta.methods.topotta.settings import TopoTTASettings


def make_breaks(
    images: Tensor, foreground: Tensor, lots: Tensor, spacing: tuple[float, ...], settings: TopoTTASettings
) -> tuple[PseudoBreaks, Tensor]:
    """The pseudo-breaks, and the pixels that they cover.

    `foreground` is the teacher's probability. The confident pixels with the highest `lots` become key points,
    and those with negative ones never do.
    """
    shape = tuple(images.shape[2:])
    window = window_shape(settings.window, spacing, shape)
    grid = _grid(shape, window, images.device)
    points, drawn = _key_points(foreground, lots, grid, settings)
    windows = torch.minimum((points - grid.window // 2).clamp_min(0), grid.last_corner)
    donors, clean = _donors(foreground, windows, window, grid, settings.donor_foreground)
    valid = drawn & clean

    own_pixels, donor_pixels = (
        (corners * grid.strides).sum(-1, keepdim=True) + grid.offsets for corners in (windows, donors)
    )
    originals, donated = _cut(images, own_pixels, window), _cut(images, donor_pixels, window)
    match settings.corruption:
        case "frequency":
            change = _low_frequencies(donated - originals, window, settings.low_frequencies)
        case "blur":
            change = _low_frequencies(originals, window, tuning.BLUR_FREQUENCY_SHARE) - originals
        case "noise":  # The lots are uniform, with a standard deviation of 0.29.
            change = (_cut(lots[:, None], donor_pixels, window) - 0.5) / 0.29 * images.std()
        case "swap":
            change = donated - originals
    faded = originals + _cut(foreground[:, None], own_pixels, window) * change
    hard_images, covered = _paste(images, faded, own_pixels, valid)
    return PseudoBreaks(points, windows, donors, valid, window, hard_images, foreground > 0.5), covered


def window_shape(side: int, spacing: tuple[float, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """In a volume a window is about as deep as it is wide, whatever the voxels' shape."""
    sides = [side * min(spacing) / step if len(shape) == 3 else side for step in spacing]
    return tuple(min(max(1, round(wanted)), length) for wanted, length in zip(sides, shape, strict=True))


class _Grid(NamedTuple):
    """Index constants for one image shape and window shape. Most have one entry for each axis."""

    shape: Tensor
    strides: Tensor
    window: Tensor
    offsets: Tensor
    """Of a window's pixels from its first corner, in the flattened image."""
    neighbours: Tensor
    last_corner: Tensor
    corner_strides: Tensor


@device_constant
def _grid(shape: tuple[int, ...], window: tuple[int, ...], device: torch.device) -> _Grid:
    """Constants, which are copied to the device once."""

    def strides(lengths: Tensor) -> Tensor:
        return torch.tensor([int(lengths[axis + 1 :].prod()) for axis in range(len(lengths))])

    lengths, sides = torch.tensor(shape), torch.tensor(window)
    offsets = torch.cartesian_prod(*map(torch.arange, window)) @ strides(lengths)
    neighbours = torch.tensor([step for step in itertools.product((-1, 0, 1), repeat=len(shape)) if any(step)]) * sides
    constants = lengths, strides(lengths), sides, offsets, neighbours, lengths - sides, strides(lengths - sides + 1)
    return _Grid(*(constant.to(device) for constant in constants))


def _key_points(foreground: Tensor, lots: Tensor, grid: _Grid, settings: TopoTTASettings) -> tuple[Tensor, Tensor]:
    confident = (foreground.flatten(1) > settings.key_point_confidence) & (lots.flatten(1) >= 0)
    capacity = min(settings.max_key_points, confident.shape[1])
    pixels = torch.where(confident, lots.flatten(1), -1).topk(capacity).indices
    # Rounded up, so that a sparse image has a key point too.
    drawn = torch.arange(capacity, device=lots.device) < settings.key_point_share * confident.sum(1, keepdim=True)
    return pixels[..., None] // grid.strides % grid.shape, drawn


def _donors(
    foreground: Tensor, windows: Tensor, window: tuple[int, ...], grid: _Grid, most_foreground: float
) -> tuple[Tensor, Tensor]:
    """The adjacent window with the least foreground probability, and whether it is clean enough."""
    candidates = windows[:, :, None] + grid.neighbours
    inside = ((candidates >= 0) & (candidates <= grid.last_corner)).all(dim=-1)
    candidates = candidates * inside[..., None]
    corners = (candidates * grid.corner_strides).sum(dim=-1)
    probability = _window_sums(foreground, window).gather(1, corners.flatten(1)).view_as(corners)
    best = torch.where(inside, probability, math.inf).argmin(dim=-1, keepdim=True)
    pixels = _window_sums((foreground > 0.5).to(foreground.dtype), window).gather(1, corners.gather(2, best)[..., 0])
    clean = inside.any(dim=-1) & (pixels <= most_foreground * math.prod(window))
    return candidates.take_along_dim(best[..., None], dim=2)[:, :, 0], clean


def _window_sums(maps: Tensor, window: tuple[int, ...]) -> Tensor:
    """The sum over the window at every corner that fits, flattened."""
    for axis, side in enumerate(window, start=1):
        running = torch.cat([torch.zeros_like(maps.narrow(axis, 0, 1)), maps.cumsum(axis)], dim=axis)
        corners = maps.shape[axis] - side + 1
        maps = running.narrow(axis, side, corners) - running.narrow(axis, 0, corners)
    return maps.flatten(1)


def _cut(images: Tensor, pixels: Tensor, window: tuple[int, ...]) -> Tensor:
    """(images, channels, key points, *window)"""
    index = pixels.flatten(1)[:, None].expand(-1, images.shape[1], -1)
    return images.flatten(2).gather(2, index).unflatten(2, (-1, *window))


def _low_frequencies(patches: Tensor, window: tuple[int, ...], share: float) -> Tensor:
    axes = tuple(range(-len(window), 0))
    spectrum = torch.fft.rfftn(patches, dim=axes)
    for axis, side in zip(axes, window, strict=True):
        index = torch.arange(spectrum.shape[axis], device=patches.device)
        is_low = torch.minimum(index, side - index) <= share * side / 2
        spectrum = spectrum * is_low.view(-1, *[1] * (-axis - 1))
    return torch.fft.irfftn(spectrum, s=window, dim=axes)


def _paste(images: Tensor, patches: Tensor, pixels: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel reads from the last valid patch that covers it."""
    # In float32, because not every device reduces integers; ranks are small enough to be exact.
    ranks = torch.arange(1, valid.shape[1] + 1, device=valid.device, dtype=torch.float32) * valid
    ranks = ranks[..., None].expand_as(pixels).flatten(1)
    pixels, size = pixels.flatten(1), math.prod(images.shape[2:])
    last = ranks.new_zeros(len(images), size).scatter_reduce_(1, pixels, ranks, "amax")
    wins = (last.gather(1, pixels) == ranks) & (ranks > 0)
    # All other entries go to one spare pixel.
    targets = torch.where(wins, pixels, size)[:, None].expand(-1, images.shape[1], -1)
    canvas = torch.nn.functional.pad(images.flatten(2), (0, 1)).scatter_(2, targets, patches.flatten(2))
    return canvas[..., :size].reshape(images.shape), (last > 0).view(len(images), *images.shape[2:])
