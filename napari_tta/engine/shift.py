"""Judge, without a label, how much adapting an image needs: by the source model's masks of it and of its mirror."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from napari_tta.engine.workspace import Norms, Workspace
from napari_tta.methods.base import Method
from napari_tta.methods.learning import hard_classes
from napari_tta.methods.settings import AdaptingSettings, Settings, TeacherStudentSettings
from napari_tta.metrics.overlap import dice
from napari_tta.metrics.topology import count_components
from napari_tta.models.statistics import live_statistics
from napari_tta.models.tone import matching_gamma

_CLEARLY_LESS = 0.85
# A mask that floods the image agrees with its mirror too, so each kind may be only so many times the other.
_STORED_FLOOD, _MEASURED_FLOOD = 1.5, 2.25
_STEADY_DICE, _STEADY_DICE_OF_SEVERAL = 0.8, 0.7  # Borders between classes lower their mean.
_DICE_UNDER_SHIFT, _DICE_WITHOUT_SHIFT = 0.82, 0.97
_SLOWEST_PACE, _FAMILIAR_PACE = 0.03, 0.25
_LOST_DICE = 0.5
_NUDGE = 7  # Pixels, which no stride divides.

Change = Callable[[Tensor, int], Tensor]
"""Makes a view of maps with the sign 1, and undoes it with −1."""


@dataclass(frozen=True, eq=False)
class _Trial:
    masks: np.ndarray
    """Classes, as (plain and changed, windows, *shape)."""

    @property
    def nbytes(self) -> int:
        return self.masks.nbytes

    @property
    def volume(self) -> int:
        return int(np.count_nonzero(self.masks))

    @cached_property
    def steadiness(self) -> float:
        return _agreement(*self.masks)

    @cached_property
    def unsteadiness(self) -> float:
        """Noise that has been scaled up into structures lies in many pieces, and is not found again in the mirror."""
        if not self.volume:
            return math.inf
        windows = self.masks.reshape(-1, *self.masks.shape[2:])
        pieces = sum(count_components(window == index) for window in windows for index in _classes_in(window))
        return (1 - self.steadiness) * pieces / math.sqrt(self.volume)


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


def chosen_norms(workspace: Workspace, settings: AdaptingSettings, pooled: bool) -> Norms:
    network, share = workspace.network, settings.test_statistics
    if not (workspace.layout.batches and network.anatomy.batch_norms):
        return Norms(share, pooled)
    if settings.check_statistics and _statistics_do_harm(workspace, share):
        return Norms(0, pooled)
    if not settings.match_tone:
        return Norms(share, pooled)
    return Norms(share, pooled, workspace.cached("gamma", lambda: matching_gamma(network, workspace.reference()[0])))


def pace_of(workspace: Workspace, settings: Settings) -> Pace:
    """It goes by how much the mask changes with the image's statistics or, where none are used, in the mirror."""
    if not (isinstance(settings, TeacherStudentSettings) and settings.follow_shift and workspace.layout.batches):
        return Pace()
    share = settings.test_statistics
    return workspace.cached(("pace", share), lambda: Pace(_rate_share(workspace, share)))


def _rate_share(workspace: Workspace, share: float) -> float:
    if not (share and workspace.network.anatomy.batch_norms):
        agreement = _trials(workspace, 0)[0].steadiness
    elif _statistics_do_harm(workspace, share):
        return _SLOWEST_PACE
    else:
        agreement = _agreement(*(trial.masks for trial in _trials(workspace, 0, share)))
    return float(np.interp(agreement, (_DICE_UNDER_SHIFT, _DICE_WITHOUT_SHIFT), (1, _SLOWEST_PACE)))


def _statistics_do_harm(workspace: Workspace, share: float) -> bool:
    """They do where the model suits the image, and where that has more background than the training patches had."""
    if not share:
        return False
    stored, measured = _trials(workspace, 0, share)
    steady = _STEADY_DICE if workspace.network.card.classes == 2 else _STEADY_DICE_OF_SEVERAL
    if measured.volume > _MEASURED_FLOOD * stored.volume and stored.steadiness > steady:
        return True
    is_steadier = stored.unsteadiness < _CLEARLY_LESS * measured.unsteadiness
    return is_steadier and stored.steadiness > _LOST_DICE and stored.volume < _STORED_FLOOD * measured.volume


def _trials(workspace: Workspace, *shares: float) -> list[_Trial]:
    """A network that was never trained on flips is lost in the mirror, and is tried on a nudged image instead."""

    def tried(change: Change) -> list[_Trial]:
        return [workspace.cached((change, share), partial(_try, workspace, share, change)) for share in shares]

    mirrored = tried(_mirrored)
    return mirrored if max(trial.steadiness for trial in mirrored) > _LOST_DICE else tried(_nudged)


def _mirrored(maps: Tensor, sign: int) -> Tensor:
    return maps.flip(-2, -1)


def _nudged(maps: Tensor, sign: int) -> Tensor:
    return maps.roll((sign * _NUDGE, sign * _NUDGE), (-2, -1))


@torch.no_grad()
def _try(workspace: Workspace, share: float, change: Change) -> _Trial:
    network, (images, _) = workspace.network, workspace.reference()

    def classes(seen: Tensor) -> Tensor:
        return hard_classes(network.logits(seen, network.source_weights, live_statistics(network, share))).cpu()

    return _Trial(np.stack([classes(images), change(classes(change(images, 1)), -1)]))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The mean Dice of the classes that either mask has. Two empty masks prove nothing."""
    present = _classes_in(first) | _classes_in(second)
    return float(np.mean([dice(first == index, second == index) for index in present])) if present else 0.0


def _classes_in(mask: np.ndarray) -> set[int]:
    return set(np.flatnonzero(np.bincount(mask[mask > 0])).tolist())
