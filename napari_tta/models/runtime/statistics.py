"""Which means and variances the norm layers use.

`share` is the part of a batch norm's statistics that comes from the test images; the rest is what it has stored.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.models.runtime.network import Network, Overrides
from napari_tta.models.runtime.torch_internals import measure_channels, with_tensors

MeanAndVariance = tuple[Tensor, Tensor]
Moments = dict[str, MeanAndVariance]
"""By layer, the mean and variance of each channel on the test images."""
Forward = Callable[[Tensor], Tensor]

_MANY_PIXELS = 2**15
_PIXELS_ABREAST = 16


def live_statistics(network: Network, share: float) -> Overrides:
    """Batch norms that measure the batch which they are given, in each pass anew."""

    def normalize(layer: nn.Module, forward: Forward, features: Tensor) -> Tensor:
        if share == 1 and (features.requires_grad or not _is_wide_on_cpu(features)):
            # A batch norm without stored statistics measures by itself.
            return _run_with(layer, forward, features, running_mean=None, running_var=None)
        return _normalize(detached_moments(layer, features), share, layer, forward, features)

    return dict.fromkeys(network.anatomy.batch_norms if share else (), normalize)


@torch.no_grad()
def measure_statistics(network: Network, images: Tensor, weights: Tensor, share: float, *patches: Overrides) -> Moments:
    """The moments over all the images together, for instance and group norms too."""
    moments: Moments = {}

    def normalize(name: str, layer: nn.Module, forward: Forward, features: Tensor) -> Tensor:
        moments[name] = detached_moments(layer, features)
        return _normalize(moments[name], share, layer, forward, features)

    names = network.anatomy.batch_norms if share else ()
    if not network.card.patch:  # Or else the network was trained on the statistics of single patches.
        names += network.anatomy.sample_norms
    if names:
        network.logits(images, weights, {name: partial(normalize, name) for name in names}, *patches)
    return moments


def fixed_statistics(moments: Moments, share: float) -> Overrides:
    return {name: partial(_normalize, measured, share) for name, measured in moments.items()}


def sample_norms_only_on(chosen: list[bool], network: Network, fixed: Overrides) -> Overrides:
    """For the batch's other images, instance and group norms measure each by itself, as they did in training."""
    others = {name: norm for name, norm in fixed.items() if name not in network.anatomy.sample_norms}
    if not any(chosen) or len(others) == len(fixed):
        return others
    rows = torch.tensor(chosen, device=network.hardware.device).view(-1, *[1] * (network.card.dimensions + 1))

    def normalize(name: str, layer: nn.Module, forward: Forward, features: Tensor) -> Tensor:
        return torch.where(rows, fixed[name](layer, forward, features), forward(features))

    return others | {name: partial(normalize, name) for name in fixed if name not in others}


def blend(layer: Any, measured: MeanAndVariance, share: float) -> MeanAndVariance:
    return layer.running_mean.lerp(measured[0], share), layer.running_var.lerp(measured[1], share)


def detached_moments(layer: nn.Module, features: Tensor) -> MeanAndVariance:
    features, channels = features.detach(), features.shape[1]
    abreast = math.gcd(features.numel() // channels, _PIXELS_ABREAST) if _is_wide_on_cpu(features) else 1
    if abreast > 1:
        features = features.movedim(1, -1).reshape(-1, abreast * channels)
    mean, variance = features.new_zeros(2, abreast * channels, dtype=torch.promote_types(features.dtype, torch.float32))
    # On channels-last maps either is ten times as fast as torch.var_mean.
    if features.is_mps:
        functional.batch_norm(features, mean, variance, training=True, momentum=1)
    else:
        measure_channels(features, mean, variance)
    variance = variance * (1 - len(mean) / features.numel())  # Running variances are unbiased.
    if abreast > 1:
        mean, variance = _pooled(mean.view(abreast, -1).T, variance.view(abreast, -1).T)
    if isinstance(layer, nn.GroupNorm):
        pooled = _pooled(mean.view(layer.num_groups, -1), variance.view(layer.num_groups, -1))
        mean, variance = (values.repeat_interleave(channels // layer.num_groups) for values in pooled)
    return mean, variance


def _is_wide_on_cpu(features: Tensor) -> bool:
    """A CPU measures few channels faster when it takes several pixels abreast, and better than torch's own norm."""
    return features.is_cpu and features.stride(1) == 1 and features.numel() > _MANY_PIXELS * features.shape[1]


def _pooled(means: Tensor, variances: Tensor) -> MeanAndVariance:
    """The mean and variance of each row's whole, from those of its equally large parts."""
    return means.mean(dim=1), variances.mean(dim=1) + means.var(dim=1, correction=0)


def _normalize(measured: MeanAndVariance, share: float, layer: Any, forward: Forward, features: Tensor) -> Tensor:
    stores = getattr(layer, "running_mean", None) is not None
    mean, variance = blend(layer, measured, share) if stores else measured
    weight = torch.ones_like(mean) if layer.weight is None else layer.weight
    bias = torch.zeros_like(mean) if layer.bias is None else layer.bias
    if features.requires_grad:
        features, weight, bias = _ThroughMoments.apply(
            features, weight, bias, measured[0], variance + layer.eps, share if stores else 1.0
        )
    if not stores:
        return functional.batch_norm(features, mean, variance, weight, bias, eps=layer.eps)
    return _run_with(layer, forward, features, running_mean=mean, running_var=variance, weight=weight, bias=bias)


def _run_with(layer: nn.Module, forward: Forward, features: Tensor, **tensors: Tensor | None) -> Tensor:
    """The layer's own forward does the work, since a subclass may add an activation."""
    with with_tensors(layer, tensors):
        return forward(features)


class _ThroughMoments(torch.autograd.Function):
    """Passes a norm's inputs on as they are, and adds the gradient that flows through the measured moments.

    Without it, learning spends its steps on shifts that the next measurement takes out again. The two sums that it
    needs are the gradients of the norm's weight and bias, which torch's fused kernel has already made.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, share: float
    ) -> Any:
        ctx.save_for_backward(features, weight, mean, variance)
        ctx.share = share
        # Not views: that of a single image has strides which torch no longer takes for channels-last.
        return features.detach(), weight.detach(), bias.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        features, weight, mean, variance = ctx.saved_tensors
        direct, of_weight, of_bias = gradients
        scale = -ctx.share * weight * variance.rsqrt() * features.shape[1] / features.numel()
        indirect = functional.batch_norm(features, mean, variance, scale * of_weight, scale * of_bias, eps=1e-30)
        return indirect.add_(direct), of_weight, of_bias, None, None, None
