"""The source model's masks of an image and of its mirror, and how steady they are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from napari_tta.analysis.overlap import dice
from napari_tta.analysis.topology import count_components
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.methods.learning import hard_classes
from napari_tta.models.runtime.statistics import live_statistics

LOST_DICE = 0.5
_NUDGE = 7  # Pixels, which no stride divides.

Change = Callable[[Tensor, int], Tensor]
"""Makes a view of maps with the sign 1, and undoes it with −1."""


@dataclass(frozen=True, eq=False)
class Trial:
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
        return agreement(*self.masks)

    @cached_property
    def unsteadiness(self) -> float:
        """Noise that has been scaled up into structures lies in many pieces, and is not found again in the mirror."""
        if not self.volume:
            return math.inf
        windows = self.masks.reshape(-1, *self.masks.shape[2:])
        pieces = sum(count_components(window == index) for window in windows for index in _classes_in(window))
        return (1 - self.steadiness) * pieces / math.sqrt(self.volume)


def trials(workspace: BatchedImage, *shares: float) -> list[Trial]:
    """A network that was never trained on flips is lost in the mirror, and is tried on a nudged image instead."""

    def tried(change: Change) -> list[Trial]:
        return [workspace.cached((change, share), partial(_try, workspace, share, change)) for share in shares]

    mirrored = tried(_mirrored)
    return mirrored if max(trial.steadiness for trial in mirrored) > LOST_DICE else tried(_nudged)


def _mirrored(maps: Tensor, sign: int) -> Tensor:
    return maps.flip(-2, -1)


def _nudged(maps: Tensor, sign: int) -> Tensor:
    return maps.roll((sign * _NUDGE, sign * _NUDGE), (-2, -1))


@torch.no_grad()
def _try(workspace: BatchedImage, share: float, change: Change) -> Trial:
    network, (images, _) = workspace.network, workspace.reference()

    def classes(seen: Tensor) -> Tensor:
        return hard_classes(network.logits(seen, network.source_weights, live_statistics(network, share))).cpu()

    return Trial(np.stack([classes(images), change(classes(change(images, 1)), -1)]))


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The mean Dice of the classes that either mask has. Two empty masks prove nothing."""
    present = _classes_in(first) | _classes_in(second)
    return float(np.mean([dice(first == index, second == index) for index in present])) if present else 0.0


def _classes_in(mask: np.ndarray) -> set[int]:
    return set(np.flatnonzero(np.bincount(mask[mask > 0])).tolist())
