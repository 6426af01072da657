"""TEGDA's update of one batch (section 2)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import AdamState, hard_classes, hardened, pixel_sum, student_and_teacher
from napari_tta.methods.quality.adic import SoftAgreement
from napari_tta.methods.quality.dropout import Dropout
from napari_tta.methods.settings import Stage
from napari_tta.methods.tegda.bank import Bank
from napari_tta.methods.tegda.settings import TEGDASettings
from napari_tta.methods.views import mean_over_symmetries

_DICE_EPSILON = 1e-5
_UNGUIDED_TEACHER_RATE = 0.1


@dataclass(frozen=True)
class State:
    """TEGDA's student with its optimiser, its teacher's weights, (parameters,), and its feature bank."""

    student: AdamState
    teacher: Tensor
    bank: Bank


class TEGDA(Method[TEGDASettings]):
    """TEGDA: a student learns from a teacher and from a label refined with banked features, as ADIC guides it."""

    replayable = True
    tensor_settings = ("learning_rate", "bank_percentile")

    def begin(self, carried: State | None) -> State:
        pair = student_and_teacher(self.network.source_weights, carried, self.settings.retention)
        return State(*pair, carried.bank if carried else Bank())

    def update(self, state: State, batch: Batch, stage: Stage, draws: Draws) -> tuple[State, UpdateResult]:
        network, settings, images, weights = self.network, self.settings, batch.images, state.student.values
        dropout = Dropout(network, "network", settings.guidance_rate)
        statistics, tracked, recording = batch.statistics(weights), state.student.tracked(), dropout.recording
        log_probabilities = network.logits(images, tracked, statistics, recording.record()).log_softmax(dim=1)
        probabilities = log_probabilities.exp()

        with torch.no_grad():
            plain = probabilities.detach()
            agreement = SoftAgreement(plain)
            for dropped in dropout.passes(images, weights, (statistics,), settings.guidance_passes, draws):
                agreement.add(dropped)
            quality = agreement.adic()
            score = quality if settings.selection == "adic" else agreement.certainty()
            fused = state.bank.fused(recording.bottleneck, score) if settings.refined_loss else None
            refined = plain
            if fused is not None:
                refined = network.logits(images, weights, statistics, recording.encoder_with(fused)).softmax(dim=1)
            bank = state.bank.offered(recording.bottleneck, score, settings.bank_size, settings.bank_percentile)
            taught = hardened(self._teach(state, batch, plain), settings.label_threshold)

        loss = _dice_and_ce(taught, probabilities, log_probabilities)
        if settings.refined_loss:
            weight = quality if settings.guided_update else 1
            loss = loss + weight * _dice_and_ce(refined, probabilities, log_probabilities)
        student = state.student.stepped(loss := loss.mean(), tracked, settings.learning_rate)
        teacher = state.teacher.lerp(
            student.values, quality.mean() if settings.guided_update else _UNGUIDED_TEACHER_RATE
        )
        label = hard_classes(refined if settings.refined_loss else taught)
        return State(student, teacher, bank), UpdateResult(student.values, loss=loss.detach(), pseudo_label=label)

    def _teach(self, state: State, batch: Batch, students: Tensor) -> Tensor:
        statistics = batch.statistics(state.teacher)

        def logits(view: Tensor) -> Tensor:
            return self.network.logits(view, state.teacher, statistics)

        # Before the first update the teacher is the student, whose plain pass is at hand.
        plain = students if state.teacher is state.student.values else None
        return mean_over_symmetries(logits, batch, self.settings.teacher_views, self.network.card, plain)


def _dice_and_ce(target: Tensor, probabilities: Tensor, log_probabilities: Tensor) -> Tensor:
    """For each sample."""
    overlap, volume = pixel_sum(target * probabilities), pixel_sum(target) + pixel_sum(probabilities)
    dice = ((2 * overlap + _DICE_EPSILON) / (volume + _DICE_EPSILON)).mean(dim=1)
    return 1 - dice - pixel_sum(target * log_probabilities).sum(dim=1) / target[0, 0].numel()
