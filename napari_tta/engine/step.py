"""One step of a run. What it shows is computed when first asked for, and kept in a bounded cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar

import numpy as np
from torch import Tensor

from napari_tta.engine import maps
from napari_tta.engine.breaks import PseudoBreak, list_breaks, seen_image
from napari_tta.engine.prediction import predict
from napari_tta.engine.quality import agreement_maps, quality_of
from napari_tta.engine.workspace import Snapshot, Workspace
from napari_tta.errors import explained
from napari_tta.methods.settings import Settings

T = TypeVar("T")
GAINED, LOST, RELABELLED = 1, 2, 3
_MOST_BATCHES_SCORED = 4


def _on_demand(compute: Callable[["Step"], T]) -> Callable[["Step"], T]:
    @wraps(compute)
    def get(step: "Step") -> T:
        with explained(f"Cannot compute the {compute.__name__.replace('_', ' ')}"):
            return compute(step)

    return get


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """Arrays are on the input's grid: its axes in their order, without the channels."""

    index: int
    stage: str
    iteration: int
    """Counted from 1 within the stage."""
    settings: Settings
    workspace: Workspace
    snapshot: Snapshot
    source: "Step | None"
    """Step 0, unless this is it."""

    def __repr__(self) -> str:
        return f"Step({self.index}: {self.label})"

    @property
    def label(self) -> str:
        return f"{self.stage}, iteration {self.iteration}" if self.iteration else self.stage

    @property
    def loss(self) -> float | None:
        losses = [float(outcome.loss) for outcome in self.snapshot.outcomes.values() if outcome.loss is not None]
        return sum(losses) / len(losses) if losses else None

    @property
    @_on_demand
    def working_foreground(self) -> Tensor:
        """On the network's grid: (samples, classes without the background, *working shape)."""
        return predict(self.workspace, self.snapshot)

    @property
    @_on_demand
    def mask(self) -> np.ndarray:
        """Class indices, or the label values that the model card names."""
        space, threshold = self.workspace, self.settings.threshold
        return space.cached(
            (self.snapshot.serial, "mask", threshold),
            lambda: maps.decode(space.grid, self.working_foreground, threshold, space.network.card),
        )

    @property
    @_on_demand
    def foreground(self) -> np.ndarray:
        """The probability of any class but the background."""
        return maps.total_probability(self.workspace.grid, self.working_foreground)

    @property
    @_on_demand
    def probability(self) -> np.ndarray:
        """With two classes, the foreground's. With more, that of each class along a new first axis."""
        grid, classes = self.workspace.grid, self.workspace.network.card.classes
        if classes == 2:
            return self.foreground
        result = np.empty((classes, *grid.sizes.values()), np.float32)
        result[0] = 1 - self.foreground
        for index in range(1, classes):
            result[index] = maps.total_probability(grid, self.working_foreground, slice(index - 1, index))
        return result

    @property
    @_on_demand
    def change(self) -> np.ndarray:
        """Against step 0: 1 where foreground was gained, 2 where it was lost, 3 where its class changed."""
        background = self.workspace.network.card.mask_values[0]
        before, after = (self.source or self).mask, self.mask
        gained, lost = (after != background).view(np.uint8), (before != background).view(np.uint8)
        return (before != after) * (GAINED * gained + LOST * lost)

    @property
    def is_empty(self) -> bool:
        return not (self.mask != self.workspace.network.card.mask_values[0]).any()

    @property
    @_on_demand
    def quality(self) -> float:
        """ADIC, averaged over slices. An empty mask scores 0: passes that find nothing agree, but prove nothing."""
        if self.is_empty:
            return 0.0
        estimate = len(self.workspace.layout.batches) > _MOST_BATCHES_SCORED
        return quality_of(self.workspace, self.snapshot, self.settings, estimate=estimate)

    @property
    @_on_demand
    def slice_quality(self) -> np.ndarray:
        """ADIC of each plane or volume that the network sees, along the axes that it does not; NaN for blank ones."""
        grid, scores = self.workspace.grid, agreement_maps(self.workspace, self.snapshot, self.settings).quality
        samples = [window.sample for window in scores]
        total, count = (np.bincount(samples, w, len(self.workspace.samples)) for w in (list(scores.values()), None))
        return grid.to_stack(np.where(count, total / count.clip(1), np.nan))

    @property
    @_on_demand
    def heat_map(self) -> np.ndarray:
        """Local ADIC from 0 to 1, and NaN where no pass sees any structure."""
        agreement = agreement_maps(self.workspace, self.snapshot, self.settings)
        return maps.heat_map(self.workspace.grid, agreement.maps, self.settings.heat_window)

    @property
    @_on_demand
    def pseudo_breaks(self) -> list[PseudoBreak]:
        return self.workspace.cached(
            (self.snapshot.serial, "breaks"), lambda: list_breaks(self.workspace, self.snapshot)
        )

    @property
    @_on_demand
    def hard_image(self) -> np.ndarray:
        """What the student saw, in 8 bits: the network's input with any pseudo-breaks. Colours are a last axis."""
        return seen_image(self.workspace, self.snapshot)
