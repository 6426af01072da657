"""How well a mask agrees with a reference. The Inspect dock and the commands both score through here."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from napari_tta.analysis.distance import hd95
from napari_tta.analysis.overlap import cl_dice, dice
from napari_tta.analysis.series import MaskSeries
from napari_tta.analysis.topology import betti_error

GAINED, LOST = 1, 2


class Agreement(NamedTuple):
    """The four scores of one region. Dice and clDice run from 0 to 1, and HD95 is in the spacing's unit."""

    dice: float
    cl_dice: float
    betti_error: float
    hd95: float
    one_empty: float
    """The share of cases in which only one of the masks holds the region, so that HD95 is the image's diagonal."""


def agreement(predicted: MaskSeries, truth: MaskSeries, values: Sequence[int]) -> Agreement:
    """For the region that these label values make up, averaged over the time points."""
    pairs = zip(np.isin(predicted.masks, values), np.isin(truth.masks, values), strict=True)
    return mean_agreement(
        Agreement(dice(a, b), cl_dice(a, b), betti_error(a, b), hd95(a, b, truth.spacing), a.any() != b.any())
        for a, b in pairs
    )


def mean_agreement(agreements: Iterable[Agreement]) -> Agreement:
    return Agreement(*np.mean(list(agreements), axis=0).tolist())


def difference(before: np.ndarray, after: np.ndarray, background: int) -> np.ndarray:
    """1 where foreground was gained, 2 where it was lost, 3 where its class changed."""
    gained, lost = (after != background).view(np.uint8), (before != background).view(np.uint8)
    return (before != after) * (GAINED * gained + LOST * lost)
