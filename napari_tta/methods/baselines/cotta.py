"""CoTTA: Wang et al., "Continual Test-Time Domain Adaptation", CVPR 2022, in its form for segmentation."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.baselines.probabilities import as_logits
from napari_tta.methods.baselines.settings import CoTTASettings
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import AdamState, hard_classes
from napari_tta.methods.settings import Stage
from napari_tta.methods.views import View


@dataclass(frozen=True)
class State:
    """CoTTA's student with its optimiser, and its teacher's weights, (parameters,)."""

    student: AdamState
    teacher: Tensor


class CoTTA(Method[CoTTASettings]):
    """CoTTA: a student learns from its moving average, and some of its weights return at random to the source's."""

    def begin(self, carried: State | None) -> State:
        source = self.network.source_weights
        return carried or State(AdamState.of(source), source)

    def update(self, state: State, batch: Batch, stage: Stage, draws: Draws) -> tuple[State, UpdateResult]:
        network, settings, source = self.network, self.settings, self.network.source_weights
        views = [View.drawn(draws.at("views", n), network.card, source.device) for n in range(settings.teacher_views)]
        target = hard_classes(self._teach(state.teacher, views, batch))

        tracked = state.student.tracked()
        logits = network.logits(batch.images, tracked, batch.statistics(state.student.values))
        loss = functional.cross_entropy(logits, target.long())
        student = state.student.stepped(loss, tracked, settings.learning_rate)
        teacher = state.teacher.lerp(student.values, 1 - settings.teacher_momentum)
        restored = draws.at("restore").uniform(source.shape, source.device) < settings.restore_rate
        student = replace(student, values=torch.where(restored, source, student.values))
        predict = partial(self._teach, teacher, views)
        return State(student, teacher), UpdateResult(teacher, loss=loss.detach(), pseudo_label=target, predict=predict)

    @torch.no_grad()
    def _teach(self, teacher: Tensor, views: list[View], batch: Batch) -> Tensor:
        """The teacher's logits: of one pass where the source model is sure, and of the mean of views elsewhere."""

        def probabilities(images: Tensor, weights: Tensor) -> Tensor:
            return self.network.logits(images, weights, batch.statistics(weights)).softmax(dim=1)

        images = batch.images
        sure = probabilities(images, self.network.source_weights).amax(dim=1, keepdim=True) > self.settings.confidence
        mean = sum(view.undo(probabilities(view.of(images), teacher), images.shape[2:]) for view in views) / len(views)
        return as_logits(torch.where(sure, probabilities(images, teacher), mean))
