"""TopoTTA's Algorithm 1."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from napari_tta.methods.base import Batch, Method, Rewiring, UpdateResult, unchanged
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import AdamState, cross_entropy, hard_classes, hardened, student_and_teacher
from napari_tta.methods.settings import VIEW_SCALES, Stage
from napari_tta.methods.topotta.breaks import make_breaks
from napari_tta.methods.topotta.fading import faded
from napari_tta.methods.topotta.routers import RoutedEncoder, router_counts
from napari_tta.methods.topotta.settings import ROUTERS, TopoTTASettings
from napari_tta.methods.views import View, mean_over_symmetries


@dataclass(frozen=True)
class State:
    """TopoTTA's student with its optimiser, its teacher's weights, (parameters,), and this image's routers."""

    student: AdamState
    teacher: Tensor
    routers: AdamState | None = None
    """None until stage 1 first moves them from zero, where they change nothing."""


class TopoTTA(Method[TopoTTASettings]):
    """TopoTTA: stage 1 tunes routers in the encoder, and stage 2 trains all weights on pseudo-breaks."""

    replayable = True
    tensor_settings = (
        "router_rate",
        "learning_rate",
        "key_point_share",
        "key_point_confidence",
        "donor_foreground",
        "low_frequencies",
        "break_weight",
        "teacher_momentum",
    )

    def stages(self) -> list[Stage]:
        return [stage for stage in super().stages() if stage != ROUTERS or self._has_routers]

    def notes(self) -> list[str]:
        alone = [] if self._has_routers else ["The encoder has no plain 3×3 convolutions, so stage 2 runs alone."]
        return alone + super().notes()

    def begin(self, carried: State | None) -> State:
        return State(*student_and_teacher(self.network.source_weights, carried, self.settings.retention))

    def update(self, state: State, batch: Batch, stage: Stage, draws: Draws) -> tuple[State, UpdateResult]:
        return self._tune_routers(state, batch) if stage == ROUTERS else self._learn_breaks(state, batch, draws)

    def _tune_routers(self, state: State, batch: Batch) -> tuple[State, UpdateResult]:
        network, regions, weights = self.network, self.settings.regions, state.student.values
        routers = state.routers or AdamState.of(weights.new_zeros(sum(router_counts(network, regions))))
        statistics, tracked = batch.statistics(weights, self._rewiring(state)), routers.tracked()
        logits = network.logits(
            batch.images, weights, statistics, RoutedEncoder(network, regions, tracked)(batch.extents)
        )
        entropy = cross_entropy(logits.softmax(dim=1), logits).mean()
        state = replace(state, routers=routers.stepped(entropy, tracked, self.settings.router_rate))
        return state, UpdateResult(weights, self._rewiring(state), entropy.detach())

    def _learn_breaks(self, state: State, batch: Batch, draws: Draws) -> tuple[State, UpdateResult]:
        settings, images, rewiring = self.settings, batch.images, self._rewiring(state)
        label = hardened(self._teach(state, batch, draws), settings.label_threshold)
        foreground = 1 - label[:, 0]
        if settings.fade:
            images = faded(images, foreground[:, None], settings.fade, draws.at("fade"))
        lots = draws.at("key points").uniform(foreground.shape, images.device)
        breaks, covered = make_breaks(images, foreground, lots, batch.spacing, settings)

        view = View.drawn(draws.at("student"), self.network.card, images.device, None if settings.scaled_views else 1)
        statistics, tracked = batch.statistics(state.student.values, rewiring), state.student.tracked()
        logits = self.network.logits(view.of(breaks.hard_images), tracked, statistics, rewiring(batch.extents))
        emphasis = 1 + (settings.break_weight - 1) * (covered & breaks.teacher_foreground).to(logits.dtype)
        loss = (view.of(emphasis[:, None])[:, 0] * cross_entropy(view.of(label), logits)).mean()

        student = state.student.stepped(loss, tracked, settings.learning_rate)
        teacher = student.values.lerp(state.teacher, settings.teacher_momentum)
        found = view.undo(logits.detach().softmax(dim=1), images.shape[2:])[:, 0] < 0.5
        breaks = replace(breaks, student_foreground=found)
        outcome = UpdateResult(student.values, rewiring, loss.detach(), breaks, hard_classes(label))
        return State(student, teacher, state.routers), outcome

    @torch.no_grad()
    def _teach(self, state: State, batch: Batch, draws: Draws) -> Tensor:
        images, card = batch.images, self.network.card
        patches = UpdateResult(state.teacher, self._rewiring(state)).patches(batch)

        def logits(view: Tensor) -> Tensor:
            return self.network.logits(view, state.teacher, *patches)

        if not self.settings.scaled_views:
            return mean_over_symmetries(logits, batch, len(VIEW_SCALES), card)
        views = [View.drawn(draws.at("teacher", n), card, images.device, scale) for n, scale in enumerate(VIEW_SCALES)]
        return torch.stack(
            [view.undo(logits(view.of(images)).softmax(dim=1), images.shape[2:]) for view in views]
        ).mean(0)

    def _rewiring(self, state: State) -> Rewiring:
        return RoutedEncoder(self.network, self.settings.regions, state.routers.values) if state.routers else unchanged

    @property
    def _has_routers(self) -> bool:
        return bool(self.network.anatomy.encoder_convolutions)
