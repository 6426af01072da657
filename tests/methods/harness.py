"""Run a method in float64, where it must equal its oracle."""

import copy
from dataclasses import replace

import torch

from napari_tta import load_model
from napari_tta.methods.base import Batch
from napari_tta.models.runtime.device import choose_hardware
from napari_tta.models.runtime.network import Network
from napari_tta.models.runtime.statistics import live_statistics


def in_float64(module):
    double = copy.deepcopy(module).double()
    return Network(replace(load_model(module), module=double), choose_hardware("cpu", "float32")), double


def batch_of(network, images):
    whole = ((0.0, 1.0),) * (images.ndim - 2)
    return Batch(images, (whole,) * len(images), (1.0,) * len(whole), lambda *_: live_statistics(network, 1.0))


def assert_same_weights(network, weights, module):
    torch.testing.assert_close(network.named(weights), dict(module.named_parameters()), rtol=0, atol=1e-8)
