"""ADIC, agreement with dropout inferences calibrated by confidence: a quality score that needs no label.

Eq. 1 to 3 of TEGDA. It guides that method, and scores the steps of every method.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import pixel_sum
from napari_tta.methods.settings import Settings
from napari_tta.models.network import Network, Patch
from napari_tta.models.recording import Recording

_PAPER_RATE = 0.5
_HIGHEST_RATE = 0.95


@dataclass(frozen=True)
class Agreement:
    quality: Tensor
    """For each image."""
    mean: Tensor
    """The mean probabilities of the dropout passes."""
    least_background: Tensor
    """The lowest probability of background that any pass gives each pixel."""


@torch.no_grad()
def dropout_agreement(
    network: Network,
    images: Tensor,
    weights: Tensor,
    patches: tuple[Patch, ...],
    probabilities: Tensor,
    recording: Recording,
    settings: Settings,
    draws: Draws,
) -> Agreement:
    """`probabilities` and `recording` come from the same pass without dropout."""
    passes, classes = settings.dropout_passes, probabilities.shape[1]
    tiny = torch.finfo(probabilities.dtype).tiny
    volume = pixel_sum(probabilities)
    dice, total, least_background = torch.zeros_like(volume), torch.zeros_like(probabilities), probabilities[:, 0]
    for index in range(passes):
        dropout = _dropout(network, settings.dropout_rate, draws.at("dropout", index))
        dropped = network.logits(images, weights, *patches, recording.until_dropout(), dropout).softmax(dim=1)
        total += dropped
        least_background = torch.minimum(least_background, dropped[:, 0])
        volumes = volume + pixel_sum(dropped)
        dice += 2 * pixel_sum(dropped.mul_(probabilities)) / volumes.clamp_min(tiny)
    mean = total.div_(passes)
    # Eq. 2 averages over the classes as well as the pixels.
    confidence = 1 - entropy(mean).flatten(1).mean(dim=1) / classes / math.log(classes)
    return Agreement(confidence * dice.mean(dim=1) / passes, mean, least_background)


def entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()).sum(dim=1)


def _dropout(network: Network, rate: float, draws: Draws) -> Patch:
    """The network's own dropout, or else dropout on its bottleneck."""
    own: dict[str, Any] = {name: network.layer(name) for name in network.anatomy.dropouts}
    rates = {name: min(layer.p * rate / _PAPER_RATE, _HIGHEST_RATE) for name, layer in own.items()}
    return {
        name: partial(_drop, layer_rate, draws.at(name), [])
        for name, layer_rate in (rates or {network.anatomy.bottleneck: rate}).items()
    }


def _drop(
    rate: float,
    draws: Draws,
    uses: list[None],
    layer: nn.Module,
    forward: Callable[..., Tensor],
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    features = forward(*args, **kwargs)
    by_channel = isinstance(layer, nn.Dropout2d | nn.Dropout3d)
    shape = (*features.shape[:2], *[1] * (features.ndim - 2)) if by_channel else features.shape
    kept = draws.at(len(uses)).keep(shape, rate, features.device)
    uses.append(None)  # A layer that the network calls twice draws twice.
    return (features * kept.view(torch.uint8).to(features.dtype)).div_(1 - rate)
