"""Gradient steps and losses that several methods use."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam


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

    def stepped(self, loss: Tensor, tracked: Tensor, rate: float, beta2: float = 0.999) -> "AdamState":
        (gradient,) = torch.autograd.grad(loss, tracked)
        values, mean, square, steps = (part.clone() for part in (self.values, self.mean, self.square, self.steps))
        adam(
            [values], [gradient.contiguous()], [mean], [square], [], [steps],
            lr=rate, beta1=0.9, beta2=beta2, eps=1e-8, weight_decay=0,
            fused=True, capturable=values.is_cuda, amsgrad=False, maximize=False,
        )  # fmt: skip
        return AdamState(values, mean, square, steps)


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


def hard_classes(probabilities: Tensor) -> Tensor:
    # max is many times as fast as argmax along this axis.
    return probabilities.max(dim=1).indices.to(torch.uint8)


def hardened(probabilities: Tensor, threshold: float) -> Tensor:
    """One-hot, with the background's odds moved so that with two classes it is p > threshold. 0 leaves it soft."""
    if not threshold:
        return probabilities
    odds = torch.cat([probabilities[:, :1] * (threshold / (1 - threshold)), probabilities[:, 1:]], dim=1)
    return torch.zeros_like(odds).scatter_(1, odds.max(dim=1, keepdim=True).indices, 1.0)


def pixel_sum(maps: Tensor) -> Tensor:
    """For each image and class."""
    return maps.flatten(2).sum(dim=2)
