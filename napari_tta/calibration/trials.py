"""The source model's masks of an image and of its mirror, and how steady they are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from napari_tta.analysis.overlap import dice
from napari_tta.analysis.topology import count_components
from napari_tta.calibration.tuning import LOST_DICE
from napari_tta.models.runtime.network import Network
from napari_tta.models.runtime.statistics import live_statistics

_NUDGE = 7  # Pixels, which no stride divides.

Change = Callable[[Tensor, int], Tensor]
"""Makes a view of maps with the sign 1, and undoes it with −1."""


@dataclass(frozen=True, eq=False)
class Trial:
    """The source model's masks of some tiles, as they are and in a changed view."""

    masks: np.ndarray
    """Classes, as (plain and changed, tiles, *shape)."""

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


class Trials:
    """Trials of one network on tiles that stand for one image, each made when it is first asked for."""

    def __init__(self, network: Network, tiles: Tensor) -> None:
        self.network, self.tiles = network, tiles
        self._made: dict[tuple[Change, float], Trial] = {}

    def with_shares(self, *shares: float) -> list[Trial]:
        """One for each share of measured statistics. A network that is lost in the mirror gets a nudged view."""
        mirrored = [self._trial(_mirrored, share) for share in shares]
        is_lost = max(trial.steadiness for trial in mirrored) <= LOST_DICE
        return [self._trial(_nudged, share) for share in shares] if is_lost else mirrored

    def _trial(self, change: Change, share: float) -> Trial:
        if (change, share) not in self._made:
            plain, changed = (self._classes(tiles, share) for tiles in (self.tiles, change(self.tiles, 1)))
            self._made[change, share] = Trial(np.stack([plain, change(changed, -1)]))
        return self._made[change, share]

    @torch.no_grad()
    def _classes(self, tiles: Tensor, share: float) -> Tensor:
        logits = self.network.logits(tiles, self.network.source_weights, live_statistics(self.network, share))
        return logits.max(dim=1).indices.to(torch.uint8).cpu()


def _mirrored(maps: Tensor, sign: int) -> Tensor:
    return maps.flip(-2, -1)


def _nudged(maps: Tensor, sign: int) -> Tensor:
    return maps.roll((sign * _NUDGE, sign * _NUDGE), (-2, -1))


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The mean Dice of the classes that either mask has. Two empty masks prove nothing."""
    present = _classes_in(first) | _classes_in(second)
    return float(np.mean([dice(first == index, second == index) for index in present])) if present else 0.0


def _classes_in(mask: np.ndarray) -> set[int]:
    return set(np.flatnonzero(np.bincount(mask[mask > 0])).tolist())
