"""The heat map: how far a step's own prediction and its dropout passes support its mask, in and around each pixel."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_tta.postprocessing.decoding import on_image_grid
from napari_tta.preprocessing.grid import Grid

_DROPOUT_SHARE = 0.2
# A structure that the mask has missed is still shown from this probability on.
_FAINT = 0.12
# Beside the mask, where most errors are, it is enough to stand out from the image's usual probability.
_BESIDE_WINDOW, _ABOVE_USUAL, _FAINTEST = 7, 1.5, 0.002


def heat_map(
    grid: Grid, mask: np.ndarray, values: tuple[int, ...], foreground: Tensor, passes: Tensor, window: int
) -> np.ndarray:
    """From maps on the network's grid. `passes` says where any sees structure, and then gives their mean."""
    sigmas = [0, *(window / 4 * min(grid.working_spacing) / step for step in grid.working_spacing)]
    fainter = max(_FAINTEST, _ABOVE_USUAL * float(foreground[..., ::3, ::3].sum(dim=1).median()))

    def convert(samples: Tensor) -> np.ndarray:
        classes, own, dropped = (
            torch.from_numpy(mask[samples.numpy()].astype(np.int32)),
            foreground[samples],
            passes[samples],
        )
        doubt = _against(classes, values, own)
        around = doubt.lerp(_against(classes, values, dropped[:, 1:]), _DROPOUT_SHARE)
        doubt += torch.from_numpy(ndimage.gaussian_filter(around.numpy(), sigmas, truncate=2))
        found, total = classes != values[0], own.sum(dim=1)
        beside = torch.from_numpy(ndimage.maximum_filter(found.numpy(), _BESIDE_WINDOW, axes=(-2, -1)))
        seen = found | (dropped[:, 0] > 0) | (total > _FAINT) | (beside & (total > fainter))
        heat, near = grid.to_sample_shape(torch.stack([1 - doubt, seen], dim=1)).unbind(dim=1)
        return heat.clamp(0, 1).masked_fill_(near == 0, math.nan).numpy()

    return on_image_grid(grid, torch.arange(len(mask)), convert, np.float32, math.nan)


def _against(mask: Tensor, values: tuple[int, ...], foreground: Tensor) -> Tensor:
    """The probability of all classes but the mask's."""
    against = foreground.sum(dim=1)
    for value, probability in zip(values[1:], foreground.unbind(dim=1), strict=True):
        against = torch.where(mask == value, 1 - probability, against)
    return against
