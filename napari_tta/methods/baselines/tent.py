"""TENT: Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021."""

from functools import cached_property

from torch import Tensor

from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.baselines.affine import Affine
from napari_tta.methods.baselines.probabilities import pixel_entropy
from napari_tta.methods.baselines.settings import TENTSettings
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import AdamState
from napari_tta.methods.settings import Stage


class TENT(Method[TENTSettings]):
    """The norms' scales and shifts learn to lower the mean entropy."""

    @cached_property
    def affine(self) -> Affine:
        return Affine(self.network)

    def notes(self) -> list[str]:
        return self.affine.notes() + super().notes()

    def begin(self, carried: AdamState | None) -> AdamState:
        return carried or AdamState.of(self.affine.source)

    def update(self, state: AdamState, batch: Batch, stage: Stage, draws: Draws) -> tuple[AdamState, UpdateResult]:
        tracked = state.tracked()
        loss = pixel_entropy(self.logits(tracked, batch)).mean()
        state = state.stepped(loss, tracked, self.settings.learning_rate)
        return state, self.affine.outcome(state.values, loss)

    def logits(self, values: Tensor, batch: Batch) -> Tensor:
        return self.affine.logits(values, batch)
