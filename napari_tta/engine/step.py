"""One step of a run. What it shows is computed when first asked for, and kept in a bounded cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar

import numpy as np
from torch import Tensor

from napari_tta.engine.inspection.breaks import PseudoBreak, list_breaks, seen_image
from napari_tta.engine.inspection.scores import difference
from napari_tta.engine.passes.batched_image import BatchedImage, StepModel
from napari_tta.engine.passes.collapse import has_collapsed
from napari_tta.engine.passes.prediction import predict
from napari_tta.engine.passes.quality import agreement_of
from napari_tta.errors import explained
from napari_tta.methods.settings import Settings
from napari_tta.postprocessing import decoding as maps
from napari_tta.postprocessing.heat import heat_map
from napari_tta.preprocessing.grid import Grid

T = TypeVar("T")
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
    workspace: BatchedImage
    snapshot: StepModel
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
    def decoding(self) -> maps.Decoding:
        """Step 0 has nothing added."""
        return maps.Decoding(
            **self.settings.model_dump(include={*maps.Decoding._fields} if self.index else {"threshold"})
        )

    @property
    def is_known_to_have_collapsed(self) -> bool:
        """Computes nothing: it is known once the step's prediction has been asked for."""
        return self.decoding.guard and self.snapshot.collapsed.get(self.decoding.views, False)

    @property
    @_on_demand
    def model(self) -> StepModel:
        """The one on show: the step's own or, after a collapse, the source weights with the image's statistics."""
        is_lost = self.decoding.guard and has_collapsed(self.workspace, self.snapshot, self.decoding.views)
        return self.snapshot.unlearned(self.workspace.network) if is_lost else self.snapshot

    @property
    @_on_demand
    def working_foreground(self) -> Tensor:
        """On the network's grid: (samples, classes without the background, *working shape)."""
        return predict(self.workspace, self.model, self.decoding.views)

    @property
    @_on_demand
    def working_mask(self) -> np.ndarray:
        """On the network's grid: (samples, *working shape)."""
        return maps.decode_samples(
            self.workspace.grid, self.working_foreground, self.decoding, self.workspace.network.card
        )

    @property
    @_on_demand
    def mask(self) -> np.ndarray:
        """Class indices, or the label values that the model card names."""
        space = self.workspace
        return space.cached(
            (self.snapshot.serial, "mask", self.decoding),
            lambda: maps.decode(space.grid, self.working_foreground, self.decoding, space.network.card),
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
        return difference((self.source or self).mask, self.mask, self.workspace.network.card.mask_values[0])

    @property
    def is_empty(self) -> bool:
        return not (self.mask != self.workspace.network.card.mask_values[0]).any()

    @property
    @_on_demand
    def quality(self) -> float:
        """ADIC. An empty mask scores 0: passes that find nothing agree, but prove nothing."""
        return 0.0 if self.is_empty else self.estimates[self._score_name]

    @property
    @_on_demand
    def estimates(self) -> dict[str, float]:
        """Both forms of ADIC (adic, votes), and the estimators that TEGDA compares it with."""
        whole = len(self.workspace.layout.batches) <= _MOST_BATCHES_SCORED
        return agreement_of(self.workspace, self.model, self.settings, whole=whole).estimates()

    @property
    @_on_demand
    def slice_quality(self) -> np.ndarray:
        """ADIC of each plane or volume that the network sees, along the axes that it does not.

        NaN where there is nothing to judge: on blank ones, and under the vote form where no pass finds anything.
        """
        agreement = agreement_of(self.workspace, self.model, self.settings, whole=True)
        judged = agreement.judged_samples(self._score_name)
        scores = [
            agreement.estimates(n)[self._score_name] if n in judged else np.nan
            for n in range(len(self.workspace.samples))
        ]
        return self.workspace.grid.to_stack(np.array(scores))

    @property
    @_on_demand
    def heat_map(self) -> np.ndarray:
        """Local ADIC from 0 to 1, and NaN where nothing sees any structure."""
        return self.heat_map_on(self.workspace.grid)

    def heat_map_on(self, grid: Grid) -> np.ndarray:
        passes = agreement_of(self.workspace, self.model, self.settings, whole=True).maps
        assert passes is not None
        values = self.workspace.network.card.mask_values
        return heat_map(grid, self.working_mask, values, self.working_foreground, passes, self.settings.heat_window)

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

    @property
    def _score_name(self) -> str:
        return "votes" if self.settings.adic_form == "votes" else "adic"
