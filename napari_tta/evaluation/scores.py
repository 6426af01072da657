"""The scores of one prediction, region by region."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_tta.analysis.distance import hd95
from napari_tta.analysis.overlap import cl_dice, dice
from napari_tta.analysis.topology import betti_error
from napari_tta.evaluation.frames import MaskSeries
from napari_tta.evaluation.regions import MEAN, Groups

METRICS = {"dice": "Dice (%)", "cldice": "clDice (%)", "betti_error": "Betti error", "hd95": "HD95"}


@dataclass(frozen=True)
class Score:
    method: str
    file: str
    region: str
    dice: float
    cldice: float
    betti_error: float
    hd95: float
    unit: str
    """Of HD95."""
    one_empty: bool
    """Whether only one of the masks holds the region, so that HD95 is the image's diagonal."""
    seed: int | None = None
    seconds: float | None = None


def scores_of(predicted: MaskSeries, truth: MaskSeries, groups: Groups, method: str, file: str) -> Iterator[Score]:
    """Averaged over time points; and with several regions, their mean last."""
    results = {}
    for name, values in groups.items():
        frames = zip(np.isin(predicted.masks, values), np.isin(truth.masks, values), strict=True)
        results[name] = np.mean([_measures(*pair, truth.spacing) for pair in frames], axis=0)
    if len(results) > 1:
        results[MEAN] = np.mean(list(results.values()), axis=0)
    for name, measures in results.items():
        overlap, centreline, betti, distance, one_empty = map(float, measures)
        yield Score(method, file, name, overlap, centreline, betti, distance, truth.unit or "", one_empty > 0)


def _measures(predicted: np.ndarray, truth: np.ndarray, spacing: tuple[float, ...]) -> list[float]:
    return [
        100 * dice(predicted, truth),
        100 * cl_dice(predicted, truth),
        betti_error(predicted, truth),
        hd95(predicted, truth, spacing),
        float(predicted.any() != truth.any()),
    ]
