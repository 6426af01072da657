"""Gradient steps and losses that several methods use."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from napari_tta.methods import tuning
from napari_tta.methods.filters import local_mean
from napari_tta.models.runtime.network import Network


@dataclass(frozen=True)
class AdamState:
    """A flat tensor of learned values, with Adam's two moments of the same shape and its count of steps."""

    values: Tensor
    mean: Tensor
    square: Tensor
    steps: Tensor

    @classmethod
    def of(cls, values: Tensor) -> "AdamState":
        zeros = torch.zeros_like(values)
        return cls(values, zeros, zeros, torch.zeros((), device=values.device))

    def tracked(self) -> Tensor:
        return self.values.detach().requires_grad_()

    def stepped(
        self, loss: Tensor, tracked: Tensor, rate: float, beta2: float = 0.999, scales: Tensor | None = None
    ) -> "AdamState":
        """`scales` has a factor for each value's step."""
        (gradient,) = torch.autograd.grad(loss, tracked)
        values, mean, square, steps = (part.clone() for part in (self.values, self.mean, self.square, self.steps))
        adam(
            [values], [gradient.contiguous()], [mean], [square], [], [steps],
            lr=rate, beta1=0.9, beta2=beta2, eps=1e-8, weight_decay=0,
            fused=True, capturable=values.is_cuda, amsgrad=False, maximize=False,
        )  # fmt: skip
        return AdamState(values if scales is None else self.values.lerp(values, scales), mean, square, steps)


def step_scales(network: Network) -> Tensor:
    """For each weight, the size of its layer's kernel against a typical one. Biases and norms get 1.

    Adam moves every weight equally far, which barely changes a layer of large weights and wrecks one of small ones.
    """
    scales = torch.ones_like(network.source_weights)
    for scale, weights in zip(
        network.named(scales).values(), network.named(network.source_weights).values(), strict=True
    ):
        if weights.ndim > 1:
            scale.copy_(weights.square().mean().sqrt() / tuning.TYPICAL_WEIGHT)
    return scales


def student_and_teacher(source: Tensor, carried: Any, retention: float) -> tuple[AdamState, Tensor]:
    """For a new image: the `carried` state's, drawn back towards the source; or else the source's."""
    if carried is None:
        return AdamState.of(source), source
    # An optimiser's moments belong to the weights that they were gathered on.
    student = carried.student if retention == 1 else AdamState.of(source.lerp(carried.student.values, retention))
    return student, source.lerp(carried.teacher, retention)


def cross_entropy(target: Tensor, logits: Tensor) -> Tensor:
    """For each pixel, against soft targets."""
    return -(target * logits.log_softmax(dim=1)).sum(dim=1)


def dice_loss(target: Tensor, logits: Tensor) -> Tensor:
    """One minus the soft Dice of the whole batch's foreground."""
    wanted, found = target[:, 1:], logits.softmax(dim=1)[:, 1:]
    return 1 - (2 * (wanted * found).sum() + 1) / (wanted.sum() + found.sum() + 1)


def hard_classes(probabilities: Tensor) -> Tensor:
    # max is many times as fast as argmax along this axis.
    return probabilities.max(dim=1).indices.to(torch.uint8)


def hardened(probabilities: Tensor, threshold: float, margin: float = 0) -> Tensor:
    """One-hot, with the background's odds moved so that with two classes it is p > threshold. 0 leaves it soft.

    With a `margin`, a pixel must also lie that far above the mean foreground probability around it. So a low
    threshold adds faint, lone structures without widening clear ones or merging dense ones.
    """
    if not threshold:
        return probabilities
    background = probabilities[:, :1]
    bar: Any = threshold
    if margin:
        around = local_mean(1 - background, tuning.LABEL_WINDOW)
        bar = (around + margin).clamp(threshold, tuning.LABEL_MAX_THRESHOLD)
    odds = torch.cat([background * (bar / (1 - bar)), probabilities[:, 1:]], dim=1)
    return torch.zeros_like(odds).scatter_(1, odds.max(dim=1, keepdim=True).indices, 1.0)


def pixel_sum(maps: Tensor) -> Tensor:
    """For each image and class."""
    return maps.flatten(2).sum(dim=2)
