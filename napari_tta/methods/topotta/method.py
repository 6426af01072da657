"""TopoTTA's Algorithm 1."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from napari_tta.methods.base import Batch, Method, PseudoBreaks, Rewiring, UpdateResult, unchanged
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import (
    AdamState,
    cross_entropy,
    dice_loss,
    hard_classes,
    hardened,
    step_scales,
    student_and_teacher,
)
from napari_tta.methods.settings import VIEW_SCALES, Stage
from napari_tta.methods.topotta.breaks import make_breaks, window_shape
from napari_tta.methods.topotta.crop import Crop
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
    label: Tensor | None = None
    """The teacher's label, (images, classes, *shape), where the next iteration would only make it again."""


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
    )

    def stages(self) -> list[Stage]:
        return [stage for stage in super().stages() if stage != ROUTERS or self._has_routers]

    def notes(self) -> list[str]:
        is_left_out = self.settings.stage1_iterations and not self._has_routers
        alone = ["The encoder has no plain 3×3 convolutions, so stage 2 runs alone."] if is_left_out else []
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
        settings, card, rewiring = self.settings, self.network.card, self._rewiring(state)
        label = state.label
        if label is None:
            label = hardened(self._teach(state, batch, draws), settings.label_threshold, settings.label_margin)
        # A network with a patch size would pad a crop back to that size.
        crop = Crop.drawn(draws.at("crop"), batch.images, 1 if card.patch else settings.crop_share)
        breaks, covered = self._hard_sample(batch, 1 - label[:, 0], crop, draws)

        view = View.drawn(draws.at("student"), card, label.device, None if settings.scaled_views else 1)
        emphasis = 1 + (settings.break_weight - 1) * (covered & breaks.teacher_foreground).to(label.dtype)
        images, target, emphasis = (view.of(crop.of(maps)) for maps in (breaks.hard_images, label, emphasis[:, None]))
        statistics, tracked = batch.statistics(state.student.values, rewiring), state.student.tracked()
        logits = self.network.logits(images, tracked, statistics, rewiring(batch.extents))
        loss = (emphasis[:, 0] * cross_entropy(target, logits)).mean()
        if settings.dice_weight:
            loss = loss + settings.dice_weight * dice_loss(target, logits)

        scales = step_scales(self.network) if settings.relative_steps else None
        student = state.student.stepped(loss, tracked, settings.learning_rate, scales=scales)
        is_still = settings.teacher_momentum == 1
        teacher = state.teacher if is_still else student.values.lerp(state.teacher, settings.teacher_momentum)
        found = view.undo(1 - logits.detach().softmax(dim=1)[:, :1], crop.shape)
        breaks = replace(breaks, student_foreground=crop.undo(found)[:, 0] > 0.5)
        outcome = UpdateResult(student.values, rewiring, loss.detach(), breaks, hard_classes(label))
        will_repeat = is_still and batch.is_whole and not settings.scaled_views
        return State(student, teacher, state.routers, label if will_repeat else None), outcome

    def _hard_sample(self, batch: Batch, foreground: Tensor, crop: Crop, draws: Draws) -> tuple[PseudoBreaks, Tensor]:
        """The batch with its structures faded and broken, and the pixels that the breaks cover."""
        settings, images = self.settings, batch.images
        if settings.fade:
            images = faded(images, foreground[:, None], settings.fade, draws.at("fade"))
        lots = draws.at("key points").uniform(foreground.shape, images.device)
        window = window_shape(settings.window, batch.spacing, foreground.shape[1:])
        return make_breaks(images, foreground, crop.only_inside(lots, window), batch.spacing, settings)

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
