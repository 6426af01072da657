"""MONAI's BasicUNet with every batch norm but the first frozen, as in the bundled `neurites`.

Measured on a nearly empty stack, the statistics of the deeper norms would turn its noise into structure.
"""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.models.architectures import Shapes, basic_unet
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.torch_internals import batch_norm_in_place

ASSUMED = ("act", "dropout")
_PREFIX = "frozen."


class FrozenNorm(nn.Module):
    """A batch norm that always uses its stored statistics, and whose scale and shift still learn.

    Folded into the convolution, it would leave some weights too small for the methods' learning rates.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps
        self.register_buffer("running_mean", norm.running_mean)
        self.register_buffer("running_var", norm.running_var)

    def forward(self, features: Tensor) -> Tensor:
        if not torch.is_grad_enabled() and features.is_cpu:  # There, a new map costs more than the norm.
            return batch_norm_in_place(self, features)
        return functional.batch_norm(
            features, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


def recognise(shapes: Shapes) -> ModelCard | None:
    return basic_unet.recognise({key.removeprefix(_PREFIX): shapes[key] for key in shapes if key.startswith(_PREFIX)})


def build(card: ModelCard) -> nn.Module:
    return frozen(basic_unet.build(card))


def frozen(network: nn.Module) -> nn.Module:
    """Takes over a BasicUNet with batch norms. The result gives what that gave with its stored statistics."""
    norms = [name for name, layer in network.named_modules() if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d)]
    for name in norms[1:]:
        network.set_submodule(name, FrozenNorm(network.get_submodule(name)))
    return nn.Sequential(OrderedDict(frozen=network))
