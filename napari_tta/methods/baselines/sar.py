"""SAR: Niu et al., "Towards Stable Test-Time Adaptation in Dynamic Wild World", ICLR 2023."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.baselines.affine import Affine
from napari_tta.methods.baselines.probabilities import pixel_entropy
from napari_tta.methods.baselines.settings import SARSettings
from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import Stage

_MOMENTUM = 0.9
_LOSS_MOMENTUM = 0.9


@dataclass(frozen=True)
class State:
    """SAR's scales and shifts as one vector, their momentum, and the running loss that decides on a reset."""

    values: Tensor
    velocity: Tensor
    running_loss: float | None = None
    resets: int = 0


class SAR(Method[SARSettings]):
    """Sharpness-aware entropy minimisation on the reliable pixels, which starts again when the model collapses."""

    @cached_property
    def affine(self) -> Affine:
        return Affine(self.network)

    def notes(self) -> list[str]:
        return self.affine.notes() + super().notes()

    def begin(self, carried: State | None) -> State:
        return carried or State(self.affine.source, torch.zeros_like(self.affine.source))

    def update(self, state: State, batch: Batch, stage: Stage, draws: Draws) -> tuple[State, UpdateResult]:
        settings = self.settings
        _, gradient, reliable = self._reliable_entropy(state.values, batch, True)
        uphill = state.values + settings.radius * gradient / (gradient.norm() + 1e-12)
        loss, gradient, reliable = self._reliable_entropy(uphill, batch, reliable)
        if not reliable.any():
            return state, self.affine.outcome(state.values)

        earlier = float(loss) if state.running_loss is None else state.running_loss
        running = _LOSS_MOMENTUM * earlier + (1 - _LOSS_MOMENTUM) * float(loss)
        if running < settings.reset_below:
            state = State(self.affine.source, torch.zeros_like(gradient), running, state.resets + 1)
        else:
            velocity = _MOMENTUM * state.velocity + gradient
            state = State(state.values - settings.learning_rate * velocity, velocity, running, state.resets)
        return state, self.affine.outcome(state.values, loss)

    def _reliable_entropy(self, values: Tensor, batch: Batch, among: Tensor | bool) -> tuple[Tensor, Tensor, Tensor]:
        """The mean over the pixels below the margin, its gradient, and those pixels."""
        tracked = values.detach().requires_grad_()
        entropy = pixel_entropy(self.affine.logits(tracked, batch))
        reliable = (entropy < self.settings.entropy_margin * math.log(self.network.card.classes)) & among
        loss = (entropy * reliable).sum() / reliable.sum().clamp_min(1)
        return loss.detach(), torch.autograd.grad(loss, tracked)[0], reliable
