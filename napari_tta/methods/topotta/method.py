"""TopoTTA's Algorithm 1."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from napari_tta.methods.base import Batch, Method, Outcome, Rewiring, unchanged
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import Learner, cross_entropy, hard_classes
from napari_tta.methods.settings import VIEW_SCALES, Stage
from napari_tta.methods.topotta.breaks import make_breaks
from napari_tta.methods.topotta.routers import routed_encoder, router_counts
from napari_tta.methods.topotta.settings import ROUTERS, TopoTTASettings
from napari_tta.methods.views import View
from napari_tta.models.network import Patch


@dataclass(frozen=True)
class State:
    student: Learner
    teacher: Tensor
    routers: Learner | None = None
    """None until stage 1 first moves them from zero, where they change nothing."""


class TopoTTA(Method[TopoTTASettings]):
    def stages(self) -> list[Stage]:
        return [stage for stage in super().stages() if stage.name != ROUTERS or self._has_routers]

    def notes(self) -> list[str]:
        alone = [] if self._has_routers else ["The encoder has no plain 3×3 convolutions, so stage 2 runs alone."]
        return alone + super().notes()

    def begin(self, carried: State | None) -> State:
        source = self.network.source_weights
        return State(carried.student, carried.teacher) if carried else State(Learner.of(source), source)

    def update(self, state: State, batch: Batch, stage: str, draws: Draws) -> tuple[State, Outcome]:
        return self._tune_routers(state, batch) if stage == ROUTERS else self._learn_breaks(state, batch, draws)

    def _tune_routers(self, state: State, batch: Batch) -> tuple[State, Outcome]:
        weights = state.student.values
        count = sum(router_counts(self.network, self.settings.regions))
        routers = state.routers or Learner.of(weights.new_zeros(count))
        statistics = batch.statistics(weights, self._rewiring(state))
        tracked = routers.tracked()
        encoder = routed_encoder(self.network, self.settings.regions, tracked, batch.extents)
        logits = self.network.logits(batch.images, weights, statistics, encoder)
        entropy = cross_entropy(logits.softmax(dim=1), logits).mean()
        state = replace(state, routers=routers.stepped(entropy, tracked, self.settings.router_rate))
        return state, Outcome(weights, self._rewiring(state), entropy.detach())

    def _learn_breaks(self, state: State, batch: Batch, draws: Draws) -> tuple[State, Outcome]:
        images, rewiring = batch.images, self._rewiring(state)
        encoder = rewiring(batch.extents)
        label = self._pseudo_label(images, state.teacher, (batch.statistics(state.teacher, rewiring), encoder), draws)
        foreground = 1 - label[:, 0]
        lots = draws.at("key points").uniform(foreground.shape, foreground.device)
        breaks, covered = make_breaks(images, foreground, lots, batch.spacing, self.settings)

        view = View.random(draws.at("student view").on_host(), self.network.card)
        statistics, tracked = batch.statistics(state.student.values, rewiring), state.student.tracked()
        logits = self.network.logits(view.of(breaks.hard_images), tracked, statistics, encoder)
        emphasis = 1 + (self.settings.break_weight - 1) * (covered & breaks.teacher_foreground).to(logits.dtype)
        loss = (view.of(emphasis[:, None])[:, 0] * cross_entropy(view.of(label), logits)).mean()

        student = state.student.stepped(loss, tracked, self.settings.learning_rate)
        teacher = student.values.lerp(state.teacher, self.settings.teacher_momentum)
        breaks = replace(
            breaks, student_foreground=view.undo(logits.detach().softmax(dim=1), images.shape[2:])[:, 0] < 0.5
        )
        return State(student, teacher, state.routers), Outcome(
            student.values, rewiring, loss.detach(), breaks, hard_classes(label)
        )

    @torch.no_grad()
    def _pseudo_label(self, images: Tensor, teacher: Tensor, patches: tuple[Patch, ...], draws: Draws) -> Tensor:
        generator = draws.at("teacher views").on_host()
        views = [View.random(generator, self.network.card, scale) for scale in VIEW_SCALES]
        seen = [
            view.undo(self.network.logits(view.of(images), teacher, *patches).softmax(dim=1), images.shape[2:])
            for view in views
        ]
        return torch.stack(seen).mean(dim=0)

    def _rewiring(self, state: State) -> Rewiring:
        if state.routers is None:
            return unchanged
        return partial(routed_encoder, self.network, self.settings.regions, state.routers.values)

    @property
    def _has_routers(self) -> bool:
        return bool(self.network.anatomy.encoder_convolutions)
