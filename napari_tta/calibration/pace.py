"""Judge, without a label, how much adapting an image needs."""

import numpy as np
from torch import Tensor

from napari_tta.analysis.overlap import dice
from napari_tta.calibration import tuning
from napari_tta.calibration.ranges import Fields
from napari_tta.calibration.search import Search
from napari_tta.calibration.trials import run_trial

_NUDGE = 7  # Pixels, which no stride divides.


def rate_share(search: Search, fields: Fields, share: float) -> float:
    """The share of the learning rates that the image calls for: Adam's steps are as long with nothing to learn.

    It goes by how much the mask changes with the image's statistics or, where none are used, in the mirror.
    """
    if search.is_blank(fields):
        return 1.0
    stored = search.trial(fields, 0).masks
    if share and search.network.anatomy.batch_norms:
        overlap = _agreement(stored, search.trial(fields, share).masks)
    else:
        overlap = _steadiness(search, search.probe.batch(search.card_with(fields)), stored)
    limits = tuning.DICE_UNDER_SHIFT, tuning.DICE_WITHOUT_SHIFT
    return float(np.interp(overlap, limits, (1, tuning.SLOWEST_RATE_SHARE)))


def _steadiness(search: Search, images: Tensor, masks: np.ndarray) -> float:
    """A network that is lost in the mirror gets a nudged view."""
    mirrored = _agreement(masks, np.flip(run_trial(search.network, images.flip(-2, -1), 0).masks, (-2, -1)))
    if mirrored > tuning.LOST_DICE:
        return mirrored
    nudged = run_trial(search.network, images.roll((_NUDGE, _NUDGE), (-2, -1)), 0).masks
    return _agreement(masks, np.roll(nudged, (-_NUDGE, -_NUDGE), (-2, -1)))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The mean Dice of the classes that either mask has. Two empty masks prove nothing."""
    present = np.union1d(first[first > 0], second[second > 0])
    return float(np.mean([dice(first == index, second == index) for index in present])) if present.size else 0.0
