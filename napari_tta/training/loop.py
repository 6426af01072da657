"""The one training loop, and its loss."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.models.runtime.hardware import Hardware
from napari_tta.models.runtime.outputs import OutputPath, scores_in

_DICE_SMOOTHING = 1e-5


class Batch(NamedTuple):
    """The labelled patches of one update."""

    images: Tensor
    """(patches, channels, *shape)"""
    classes: Tensor
    """(patches, 1, *shape): class indices."""
    weights: Tensor
    """(patches, 1, *shape): how much each pixel counts; 0 where its class is unknown."""


def weighted_loss(logits: Tensor, classes: Tensor, weights: Tensor, cross_entropy_weight: float) -> Tensor:
    """Dice over the whole batch plus cross-entropy, in which a pixel of weight 2 counts as two pixels."""
    if logits.shape[1] == 1:
        truth, predicted = classes.float(), logits.sigmoid()
        entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    else:
        truth, predicted = torch.zeros_like(logits).scatter_(1, classes.long(), 1), logits.softmax(dim=1)
        entropy = -logits.log_softmax(dim=1).gather(1, classes.long())
    pixels = (0, *range(2, logits.ndim))
    shared, total = (weights * predicted * truth).sum(pixels), (weights * (predicted + truth)).sum(pixels)
    dice = (2 * shared + _DICE_SMOOTHING) / (total + _DICE_SMOOTHING)
    mean_entropy = (weights * entropy).sum() / weights.sum().clamp_min(_DICE_SMOOTHING)
    return 1 - dice.mean() + cross_entropy_weight * mean_entropy


def updates(
    module: nn.Module,
    batches: Iterable[Batch],
    optimizer: torch.optim.Optimizer,
    hardware: Hardware,
    cross_entropy_weight: float = 1,
    output_path: OutputPath = (),
) -> Iterator[float]:
    """Update the module on each batch, and yield that batch's loss. The caller sets its mode and the rates.

    A module with several outputs needs its anatomy's `output_path`.
    """
    for batch in batches:
        images, classes, weights = (part.to(hardware.device) for part in batch)
        with hardware.autocast():
            outputs = module(images.contiguous(memory_format=hardware.layout(images.ndim - 2)))
        loss = weighted_loss(scores_in(outputs, output_path, images).float(), classes, weights, cross_entropy_weight)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()
