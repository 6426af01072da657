"""The heat map: how far a step's own prediction and its dropout passes support its mask, in and around each pixel."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_tta.postprocessing import tuning
from napari_tta.postprocessing.class_maps import ClassMaps, each_class, summands
from napari_tta.postprocessing.decoding import on_image_grid
from napari_tta.preprocessing.grid import Grid


def heat_map(
    grid: Grid,
    mask: np.ndarray,
    values: tuple[int, ...],
    foreground: ClassMaps,
    structure: Tensor,
    passes: ClassMaps,
    window: int,
) -> np.ndarray:
    """From maps on the network's grid. `structure` says where any pass sees some, and `passes` is their mean."""
    sigmas = [0, *(window / 4 * min(grid.working_spacing) / step for step in grid.working_spacing)]
    median = float(summands(foreground)[..., ::3, ::3].sum(dim=1).median())
    fainter = max(tuning.HEAT_NEAR_MIN_PROBABILITY, tuning.HEAT_NEAR_MEDIAN_RATIO * median)

    def convert(samples: Tensor) -> np.ndarray:
        classes, own, dropped = (
            torch.from_numpy(mask[samples.numpy()].astype(np.int32)),
            foreground[samples],
            passes[samples],
        )
        doubt = _against(classes, values, own)
        around = doubt.lerp(_against(classes, values, dropped), tuning.HEAT_DROPOUT_SHARE)
        doubt += torch.from_numpy(ndimage.gaussian_filter(around.numpy(), sigmas, truncate=2))
        found, total = classes != values[0], summands(own).sum(dim=1)
        beside = torch.from_numpy(ndimage.maximum_filter(found.numpy(), tuning.HEAT_NEAR_WINDOW, axes=(-2, -1)))
        seen = (
            found | (structure[samples, 0] > 0) | (total > tuning.HEAT_MIN_PROBABILITY) | (beside & (total > fainter))
        )
        heat, near = grid.to_sample_shape(torch.stack([1 - doubt, seen], dim=1)).unbind(dim=1)
        return heat.clamp(0, 1).masked_fill_(near == 0, math.nan).numpy()

    return on_image_grid(grid, torch.arange(len(mask)), convert, np.float32, math.nan)


def _against(mask: Tensor, values: tuple[int, ...], foreground: ClassMaps) -> Tensor:
    """The probability of all classes but the mask's."""
    against = summands(foreground).sum(dim=1)
    for value, probability in zip(values[1:], each_class(foreground), strict=True):
        against = torch.where(mask == value, 1 - probability[:, 0], against)
    return against
