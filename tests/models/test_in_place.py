import pytest
import torch
from torch import nn

import napari_tta as tta
from napari_tta.models.runtime.device import choose_hardware
from napari_tta.models.runtime.network import Network


def block(channels):
    layers = nn.Sequential(nn.Conv2d(channels, 4, 3, padding=1), nn.Sequential(nn.BatchNorm2d(4), nn.ReLU()))
    layers[1][0].running_mean.fill_(0.3)
    return layers


class ReadsAConvolutionAgain(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.first, self.second, self.last = how, block(1), block(4), nn.Conv2d(4, 2, 1)
        self.kept = []
        if how == "hook":
            self.second[0].register_forward_hook(self.keep)

    def keep(self, layer, inputs, output):
        self.kept[:] = [output]

    def forward(self, x):
        x = self.first(x)
        if self.how == "hook":
            return self.last(self.second(x) + self.kept.pop())
        inner = self.second[0](x)
        return self.last(self.second[1](inner) + inner)


@pytest.mark.parametrize("how", ["hook", "by hand"])
@torch.no_grad()
def test_a_norm_overwrites_only_what_nothing_else_reads(how):
    module, images = ReadsAConvolutionAgain(how).eval(), torch.rand(2, 1, 8, 8)
    network, overwrote = Network(tta.load_model(module), choose_hardware("cpu", "float32")), {}

    def watch(name):
        def run(layer, forward, features):
            output = forward(features)
            overwrote[name] = output is features
            return output

        return run

    logits = network.logits(images, network.source_weights, {name: watch(name) for name in network.anatomy.batch_norms})
    torch.testing.assert_close(logits, module(images))
    assert overwrote == {"first.1.0": True, "second.1.0": False}
