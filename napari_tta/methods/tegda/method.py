"""TEGDA's update of one batch (section 2)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from napari_tta.methods.adic import dropout_agreement
from napari_tta.methods.base import Batch, Method, Outcome
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import Learner, hard_classes, pixel_sum
from napari_tta.methods.tegda.bank import Bank
from napari_tta.methods.tegda.settings import TEGDASettings
from napari_tta.models.recording import Recording

_DICE_EPSILON = 1e-5


@dataclass(frozen=True)
class State:
    student: Learner
    teacher: Tensor
    bank: Bank


class TEGDA(Method[TEGDASettings]):
    def begin(self, carried: State | None) -> State:
        source = self.network.source_weights
        return carried or State(Learner.of(source), source, Bank())

    def update(self, state: State, batch: Batch, stage: str, draws: Draws) -> tuple[State, Outcome]:
        network, settings, images, weights = self.network, self.settings, batch.images, state.student.values
        statistics, tracked, recording = batch.statistics(weights), state.student.tracked(), Recording(network.anatomy)
        log_probabilities = network.logits(images, tracked, statistics, recording.record()).log_softmax(dim=1)
        probabilities = log_probabilities.exp()

        with torch.no_grad():
            plain = probabilities.detach()
            quality = dropout_agreement(
                network, images, weights, (statistics,), plain, recording, settings, draws
            ).quality
            fused = state.bank.fused(recording.bottleneck, quality)
            refined = taught = plain
            if fused is not None:
                refined = network.logits(images, weights, statistics, recording.encoder_with(fused)).softmax(dim=1)
            if state.teacher is not weights:
                taught = network.logits(images, state.teacher, batch.statistics(state.teacher)).softmax(dim=1)
            bank = state.bank.offered(recording.bottleneck, quality, settings.bank_size, settings.bank_percentile)

        teacher_loss, refined_loss = (
            _dice_and_ce(target, probabilities, log_probabilities) for target in (taught, refined)
        )
        loss = (teacher_loss + quality * refined_loss).mean()
        student = state.student.stepped(loss, tracked, settings.learning_rate)
        teacher = state.teacher.lerp(student.values, quality.mean())
        return State(student, teacher, bank), Outcome(
            student.values, loss=loss.detach(), pseudo_label=hard_classes(refined)
        )


def _dice_and_ce(target: Tensor, probabilities: Tensor, log_probabilities: Tensor) -> Tensor:
    """For each sample."""
    overlap, volume = pixel_sum(target * probabilities), pixel_sum(target) + pixel_sum(probabilities)
    dice = ((2 * overlap + _DICE_EPSILON) / (volume + _DICE_EPSILON)).mean(dim=1)
    return 1 - dice - pixel_sum(target * log_probabilities).sum(dim=1) / target[0, 0].numel()
