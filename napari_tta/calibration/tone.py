"""Bring an image's tone towards the source's, of which the first batch norm has kept a trace."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.calibration.tuning import GAMMAS
from napari_tta.models.runtime.network import Network
from napari_tta.models.runtime.statistics import detached_moments


def with_gamma(images: Tensor, gamma: float) -> Tensor:
    return images if gamma == 1 else images.abs().pow_(gamma).copysign_(images)


class _Reached(Exception):
    """Ends a pass at the first batch norm, with that layer's input."""


@torch.no_grad()
def matching_gamma(network: Network, images: Tensor) -> float:
    """The gamma that brings the images nearest to the training data. Negative values have no black, and get 1."""
    return 1.0 if images.min() < 0 else min(GAMMAS, key=partial(_distance, network, images))


def _distance(network: Network, images: Tensor, gamma: float) -> float:
    """The symmetric Kullback-Leibler divergence between the layer's stored and measured moments, but for constants."""

    def stop(layer: nn.Module, forward: Any, features: Tensor) -> None:
        raise _Reached(*detached_moments(layer, features))

    name = network.anatomy.batch_norms[0]
    layer: Any = network.layer(name)
    try:
        network.logits(with_gamma(images, gamma), network.source_weights, {name: stop})
    except _Reached as reached:
        mean, variance = reached.args
    shift, own, stored = (mean - layer.running_mean).square(), variance + layer.eps, layer.running_var + layer.eps
    return float(((shift + own) / stored + (shift + stored) / own).mean())
