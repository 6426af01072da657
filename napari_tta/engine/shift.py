"""Judge, without a label, how much adapting an image needs: by the source model's masks of it and of its mirror."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch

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
_STEADY_DICE = 0.8
_DICE_UNDER_SHIFT, _DICE_WITHOUT_SHIFT = 0.82, 0.97
_SLOWEST_PACE, _FAMILIAR_PACE = 0.03, 0.25


@dataclass(frozen=True, eq=False)
class _Trial:
    masks: np.ndarray
    """Classes, as (plain and mirrored, windows, *shape)."""

    @property
    def nbytes(self) -> int:
        return self.masks.nbytes

    @property
    def volume(self) -> int:
        return int(np.count_nonzero(self.masks))

    @cached_property
    def unsteadiness(self) -> float:
        """Noise that has been scaled up into structures lies in many pieces, and is not found again in the mirror."""
        if not self.volume:
            return math.inf
        windows = self.masks.reshape(-1, *self.masks.shape[2:])
        pieces = sum(count_components(window == index) for window in windows for index in _classes_in(window))
        return (1 - _agreement(*self.masks)) * pieces / math.sqrt(self.volume)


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
    stored = _trial(workspace, 0).masks
    if not (share and workspace.network.anatomy.batch_norms):
        agreement = _agreement(*stored)
    elif _statistics_do_harm(workspace, share):
        return _SLOWEST_PACE
    else:
        agreement = _agreement(stored, _trial(workspace, share).masks)
    return float(np.interp(agreement, (_DICE_UNDER_SHIFT, _DICE_WITHOUT_SHIFT), (1, _SLOWEST_PACE)))


def _statistics_do_harm(workspace: Workspace, share: float) -> bool:
    """They do where the model suits the image, and where that has more background than the training patches had."""
    if not share:
        return False
    stored, measured = _trial(workspace, 0), _trial(workspace, share)
    if measured.volume > _MEASURED_FLOOD * stored.volume and _agreement(*stored.masks) > _STEADY_DICE:
        return True
    is_steadier = stored.unsteadiness < _CLEARLY_LESS * measured.unsteadiness
    return is_steadier and stored.volume < _STORED_FLOOD * measured.volume


def _trial(workspace: Workspace, share: float) -> _Trial:
    return workspace.cached(("trial", share), partial(_try, workspace, share))


@torch.no_grad()
def _try(workspace: Workspace, share: float) -> _Trial:
    network, (images, _) = workspace.network, workspace.reference()

    def classes(*mirrored: int) -> np.ndarray:
        logits = network.logits(images.flip(mirrored), network.source_weights, live_statistics(network, share))
        return hard_classes(logits).flip(mirrored).cpu().numpy()

    return _Trial(np.stack([classes(), classes(-2, -1)]))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The mean Dice of the classes that either mask has. Two empty masks prove nothing."""
    present = _classes_in(first) | _classes_in(second)
    return float(np.mean([dice(first == index, second == index) for index in present])) if present else 0.0


def _classes_in(mask: np.ndarray) -> set[int]:
    return set(np.flatnonzero(np.bincount(mask[mask > 0])).tolist())
