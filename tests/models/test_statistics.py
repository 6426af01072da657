import copy

import pytest
import torch
from torch import nn

from napari_tta.models.runtime.statistics import fixed_statistics, live_statistics, measure_statistics
from tests.methods.harness import in_float64
from tests.samples import tiny_unet


def blended_by_hand(module, share):
    module = copy.deepcopy(module)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):

            def forward(x, layer=layer):
                mean = share * x.mean((0, 2, 3)) + (1 - share) * layer.running_mean
                variance = share * x.var((0, 2, 3), correction=0) + (1 - share) * layer.running_var
                return ((x.movedim(1, -1) - mean) / (variance + layer.eps).sqrt() * layer.weight + layer.bias).movedim(
                    -1, 1
                )

            layer.forward = forward
    return module


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("shape", [(12, 16), (130, 134)])  # Large maps are measured in another way.
def test_blended_statistics_have_the_values_and_gradients_of_their_formula(organ_net, shape, share, pooled):
    network, module = in_float64(organ_net)
    plain, images = blended_by_hand(module, share), torch.rand(2, 1, *shape, dtype=torch.float64)
    weights = network.source_weights.clone().requires_grad_()
    statistics = live_statistics(network, share)
    if pooled:
        statistics = fixed_statistics(measure_statistics(network, images, weights, share), share)

    fast, expected = network.logits(images, weights, statistics), plain(images)

    torch.testing.assert_close(fast, expected)
    torch.testing.assert_close(network.logits(images, weights.detach(), statistics), expected)
    fast.sin().sum().backward()
    expected.sin().sum().backward()
    torch.testing.assert_close(network.named(weights.grad), {name: p.grad for name, p in plain.named_parameters()})


def test_the_gradient_of_a_single_image_stays_channels_last(organ_net):
    network, _ = in_float64(organ_net)
    layouts = []

    def watch(layer, forward, features):
        features.register_hook(lambda gradient: layouts.append(gradient.stride(1)))
        return forward(features)

    weights, image = network.source_weights.clone().requires_grad_(), torch.rand(1, 1, 12, 16, dtype=torch.float64)
    network.logits(image, weights, {"merge.1": watch}, live_statistics(network, 0.5)).sum().backward()
    assert layouts == [1]


@pytest.mark.parametrize(
    "norm", [nn.InstanceNorm2d(6), nn.GroupNorm(2, 6), nn.BatchNorm2d(6, track_running_stats=False)]
)
def test_statistics_pooled_over_one_image_are_those_that_the_norm_measures_itself(norm):
    module = tiny_unet(outputs=2)
    module.first_norm = norm
    network, module = in_float64(module)
    image = torch.rand(1, 1, 12, 16, dtype=torch.float64)
    moments = measure_statistics(network, image, network.source_weights, 0.0)
    assert list(moments) == ["first_norm"]
    torch.testing.assert_close(
        network.logits(image, network.source_weights, fixed_statistics(moments, 0.0)), module(image)
    )
