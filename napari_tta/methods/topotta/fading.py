"""Fade all of a structure towards its surroundings, so that the student learns from faint examples everywhere."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_tta.methods import tuning
from napari_tta.methods.draws import Draws
from napari_tta.methods.filters import local_maximum, local_mean
from napari_tta.preprocessing.resampling import interpolate

_TRACE = 1e-3


def faded(images: Tensor, foreground: Tensor, most: float, draws: Draws) -> Tensor:
    """`foreground` has one channel. Each stretch of it loses a random share of its contrast, up to `most`."""
    shape, is_plane = tuple(images.shape[2:]), images.ndim == 4
    mean = functional.avg_pool2d if is_plane else functional.avg_pool3d

    def smoothed(maps: Tensor) -> Tensor:
        window = [min(tuning.FADE_BACKGROUND_WINDOW, side) for side in shape]
        return interpolate(mean(maps, window, ceil_mode=True), shape)

    # With its blurred rim, which would give a faded structure away.
    structure = local_mean(local_maximum(foreground, 3), 3)
    around = 1 - structure
    # Deep within a thick structure there are no surroundings, and a pixel stands for itself.
    ground = (smoothed(images * around) + _TRACE * images) / (smoothed(around) + _TRACE)
    shares = draws.uniform((len(images), 1, *(1 + side // tuning.FADE_STRETCH for side in shape)), images.device)
    return torch.lerp(images, ground, most * structure * interpolate(shares.to(images.dtype), shape))
