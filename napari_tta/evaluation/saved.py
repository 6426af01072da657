"""Score masks that are already saved."""

from napari_tta.evaluation.frames import frames_of
from napari_tta.evaluation.pairs import Pair, read_masks
from napari_tta.evaluation.regions import Regions
from napari_tta.evaluation.scores import Score, scores_of
from napari_tta.models.card import ModelCard


def score_saved(pair: Pair, regions: Regions, scoring: ModelCard | None, axes: str | None) -> list[Score]:
    predicted, truth = (frames_of(mask, regions, scoring) for mask in read_masks(pair, axes))
    return list(scores_of(predicted, truth, regions.groups, "", pair[0].name))
