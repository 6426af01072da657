"""Batch norm with statistics that a method chooses by its own rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from napari_tta.errors import TTAError
from napari_tta.models.runtime.network import Network, Overrides
from napari_tta.models.runtime.statistics import MeanAndVariance, Moments

Rule = Callable[[str, Any, Tensor], MeanAndVariance]
"""From a layer's name, the layer and its input in at least 32 bits, the statistics to normalise with."""

NEVER_POOLED = "This method measures its statistics on each batch, so pool_statistics has no effect."


def require_batch_norms(network: Network, method: str) -> None:
    if not network.anatomy.batch_norms:
        raise TTAError(f"{method} cannot run on this network, which has no batch norm layers with stored statistics.")


def normalizing_by(rule: Rule, network: Network, chosen: Moments | None = None) -> Overrides:
    """It replaces any earlier patch of the batch norms. What the rule chooses is noted in `chosen`."""

    def normalize(name: str, layer: Any, forward: Any, features: Tensor) -> Tensor:
        exact = widened(features)
        mean, variance = rule(name, layer, exact)
        if chosen is not None:
            chosen[name] = mean.detach(), variance.detach()
        # Moved onto the stored statistics, so that the layer's own forward, which may add an activation, does the rest.
        scale = ((layer.running_var + layer.eps) / (variance + layer.eps)).sqrt()
        moved = per_channel(layer.running_mean - mean * scale, exact).addcmul(exact, per_channel(scale, exact))
        return type(layer).forward(layer, moved.to(features.dtype))

    return {name: partial(normalize, name) for name in network.anatomy.batch_norms}


@torch.no_grad()
def frozen(rule: Rule, network: Network, images: Tensor, weights: Tensor, *patches: Overrides) -> Overrides:
    """The statistics that a rule chooses on these images, for any input: so all tiles of an image get the same."""
    chosen: Moments = {}
    network.logits(images, weights, normalizing_by(rule, network, chosen), *patches)
    return normalizing_by(lambda name, *_: chosen[name], network)


def moments_of(features: Tensor, *, unbiased: bool) -> MeanAndVariance:
    variance, mean = torch.var_mean(widened(features), [0, *range(2, features.ndim)], correction=int(unbiased))
    return mean, variance


def widened(features: Tensor) -> Tensor:
    return features.to(torch.promote_types(features.dtype, torch.float32))


def per_channel(values: Tensor, maps: Tensor) -> Tensor:
    return values.view(-1, *[1] * (maps.ndim - 2))
