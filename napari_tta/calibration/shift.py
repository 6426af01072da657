"""Judge, without a label, how much adapting an image needs, and which statistics suit it."""

import numpy as np

from napari_tta.calibration import tuning
from napari_tta.calibration.trials import Trials, agreement


def rate_share(trials: Trials, share: float) -> float:
    """The share of the learning rates that the image calls for: Adam's steps are as long with nothing to learn.

    It goes by how much the mask changes with the image's statistics or, where none are used, in the mirror.
    """
    if not (share and trials.network.anatomy.batch_norms):
        overlap = trials.with_shares(0)[0].steadiness
    elif statistics_do_harm(trials, share):
        return tuning.SLOWEST_RATE_SHARE
    else:
        overlap = agreement(*(trial.masks for trial in trials.with_shares(0, share)))
    return float(
        np.interp(overlap, (tuning.DICE_UNDER_SHIFT, tuning.DICE_WITHOUT_SHIFT), (1, tuning.SLOWEST_RATE_SHARE))
    )


def statistics_do_harm(trials: Trials, share: float) -> bool:
    """They do where the model suits the image, and where that has more background than the training patches had."""
    if not share:
        return False
    stored, measured = trials.with_shares(0, share)
    steady = tuning.STEADY_DICE if trials.network.card.classes == 2 else tuning.STEADY_DICE_OF_SEVERAL
    if measured.volume > tuning.MEASURED_FLOOD * stored.volume and stored.steadiness > steady:
        return True
    is_steadier = stored.unsteadiness < tuning.CLEARLY_STEADIER * measured.unsteadiness
    return (
        is_steadier and stored.steadiness > tuning.LOST_DICE and stored.volume < tuning.STORED_FLOOD * measured.volume
    )
