"""Which means and variances the norm layers use.

`share` is the part of a batch norm's statistics that comes from the test images; the rest is what it has stored.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.models.network import Network, Patch

Moments = dict[str, tuple[Tensor, Tensor]]
"""By layer, the mean and the variance of each channel."""
Forward = Callable[[Tensor], Tensor]


def live_statistics(network: Network, share: float) -> Patch:
    """Each pass measures its own batch."""

    def normalize(layer: nn.Module, forward: Forward, features: Tensor) -> Tensor:
        moments = (None, None) if share == 1 else _moments(layer, features, share)
        return _with_buffers(moments, layer, forward, features)

    return dict.fromkeys(network.anatomy.batch_norms if share else (), normalize)


@torch.no_grad()
def measure_statistics(network: Network, images: Tensor, weights: Tensor, share: float, *patches: Patch) -> Moments:
    """The moments over all the images together, for instance and group norms too."""
    moments: Moments = {}

    def normalize(name: str, layer: nn.Module, forward: Forward, features: Tensor) -> Tensor:
        moments[name] = _moments(layer, features, share)
        return _normalize(moments[name], layer, forward, features)

    names = (network.anatomy.batch_norms if share else ()) + network.anatomy.sample_norms
    if names:
        network.logits(images, weights, {name: partial(normalize, name) for name in names}, *patches)
    return moments


def fixed_statistics(moments: Moments) -> Patch:
    return {name: partial(_normalize, pair) for name, pair in moments.items()}


def _moments(layer: Any, features: Tensor, share: float) -> tuple[Tensor, Tensor]:
    if getattr(layer, "running_mean", None) is None:
        kind = torch.promote_types(features.dtype, torch.float32)
        (mean, variance), share = features.new_zeros(2, features.shape[1], dtype=kind), 1.0
    else:
        mean, variance = layer.running_mean.clone(), layer.running_var.clone()
    # On channels-last maps this is ten times as fast as torch.var_mean, though its output is thrown away.
    functional.batch_norm(features.detach(), mean, variance, training=True, momentum=share)
    if isinstance(layer, nn.GroupNorm):
        means, variances = mean.view(layer.num_groups, -1), variance.view(layer.num_groups, -1)
        pooled = means.mean(dim=1), variances.mean(dim=1) + means.var(dim=1, correction=0)
        mean, variance = (values.repeat_interleave(means.shape[1]) for values in pooled)
    return mean, variance


def _normalize(moments: tuple[Tensor, Tensor], layer: Any, forward: Forward, features: Tensor) -> Tensor:
    if getattr(layer, "running_mean", None) is None:
        return functional.batch_norm(features, *moments, layer.weight, layer.bias, eps=layer.eps)
    return _with_buffers(moments, layer, forward, features)


def _with_buffers(moments: tuple[Tensor | None, ...], layer: Any, forward: Forward, features: Tensor) -> Tensor:
    """The layer's own forward does the work, since a subclass may add an activation. Without buffers it measures."""
    stored = layer.running_mean, layer.running_var
    layer.running_mean, layer.running_var = moments
    try:
        return forward(features)
    finally:
        layer.running_mean, layer.running_var = stored
