"""Judge, without a label, how much adapting an image needs, and which statistics suit it."""

from dataclasses import dataclass

import numpy as np

from napari_tta.calibration.tone import matching_gamma
from napari_tta.calibration.trials import LOST_DICE, agreement, trials
from napari_tta.engine.passes.batched_image import BatchedImage, StatisticsPolicy
from napari_tta.methods.base import Method
from napari_tta.methods.settings import AdaptingSettings, Settings, TeacherStudentSettings

_CLEARLY_LESS = 0.85
# A mask that floods the image agrees with its mirror too, so each kind may be only so many times the other.
_STORED_FLOOD, _MEASURED_FLOOD = 1.5, 2.25
_STEADY_DICE, _STEADY_DICE_OF_SEVERAL = 0.8, 0.7  # Borders between classes lower their mean.
_DICE_UNDER_SHIFT, _DICE_WITHOUT_SHIFT = 0.82, 0.97
_SLOWEST_PACE, _FAMILIAR_PACE = 0.03, 0.25


@dataclass(frozen=True)
class Pace:
    rate_share: float = 1.0
    """Adam's steps are as long where there is nothing to learn, and do harm."""

    @property
    def is_familiar(self) -> bool:
        """Then the model misses little, and does better on the image upright than turned."""
        return self.rate_share < _FAMILIAR_PACE

    def applied_to(self, method: Method) -> Method:
        if self.rate_share == 1:
            return method
        settings = method.settings
        changes = {name: self.rate_share * getattr(settings, name) for name in settings.rates}
        if self.is_familiar and settings.label_threshold:
            changes["label_threshold"] = max(settings.label_threshold, 0.5)  # A generous label would only thicken.
        return type(method)(method.network, settings.model_copy(update=changes))


def chosen_norms(workspace: BatchedImage, settings: AdaptingSettings, pooled: bool) -> StatisticsPolicy:
    network, share = workspace.network, settings.test_statistics
    if not (workspace.layout.batches and network.anatomy.batch_norms):
        return StatisticsPolicy(share, pooled)
    if settings.check_statistics and _statistics_do_harm(workspace, share):
        return StatisticsPolicy(0, pooled)
    if not settings.match_tone:
        return StatisticsPolicy(share, pooled)
    return StatisticsPolicy(
        share, pooled, workspace.cached("gamma", lambda: matching_gamma(network, workspace.reference()[0]))
    )


def pace_of(workspace: BatchedImage, settings: Settings) -> Pace:
    """It goes by how much the mask changes with the image's statistics or, where none are used, in the mirror."""
    if not (isinstance(settings, TeacherStudentSettings) and settings.follow_shift and workspace.layout.batches):
        return Pace()
    share = settings.test_statistics
    return workspace.cached(("pace", share), lambda: Pace(_rate_share(workspace, share)))


def _rate_share(workspace: BatchedImage, share: float) -> float:
    if not (share and workspace.network.anatomy.batch_norms):
        overlap = trials(workspace, 0)[0].steadiness
    elif _statistics_do_harm(workspace, share):
        return _SLOWEST_PACE
    else:
        overlap = agreement(*(trial.masks for trial in trials(workspace, 0, share)))
    return float(np.interp(overlap, (_DICE_UNDER_SHIFT, _DICE_WITHOUT_SHIFT), (1, _SLOWEST_PACE)))


def _statistics_do_harm(workspace: BatchedImage, share: float) -> bool:
    """They do where the model suits the image, and where that has more background than the training patches had."""
    if not share:
        return False
    stored, measured = trials(workspace, 0, share)
    steady = _STEADY_DICE if workspace.network.card.classes == 2 else _STEADY_DICE_OF_SEVERAL
    if measured.volume > _MEASURED_FLOOD * stored.volume and stored.steadiness > steady:
        return True
    is_steadier = stored.unsteadiness < _CLEARLY_LESS * measured.unsteadiness
    return is_steadier and stored.steadiness > LOST_DICE and stored.volume < _STORED_FLOOD * measured.volume
