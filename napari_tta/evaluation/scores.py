"""The scores of one prediction, region by region."""

from collections.abc import Iterator
from dataclasses import dataclass

from napari_tta.analysis.agreement import agreement, mean_agreement
from napari_tta.analysis.series import MaskSeries
from napari_tta.evaluation.regions import MEAN, Groups

METRICS = {"dice": "Dice (%)", "cldice": "clDice (%)", "betti_error": "Betti error", "hd95": "HD95"}


@dataclass(frozen=True)
class Score:
    """One row of scores.csv: how one method did on one region of one file."""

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
    """A score for each region and, where there are several, one for their mean."""
    results = {name: agreement(predicted, truth, values) for name, values in groups.items()}
    if len(results) > 1:
        results[MEAN] = mean_agreement(results.values())
    for name, (dice, cl_dice, betti, distance, one_empty) in results.items():
        yield Score(method, file, name, 100 * dice, 100 * cl_dice, betti, distance, truth.unit or "", one_empty > 0)
