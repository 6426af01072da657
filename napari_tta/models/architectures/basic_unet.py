"""MONAI's BasicUNet, in 2D and 3D."""

from typing import Any

from torch import nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._monai import activation_at, monai_card, norm_at, upsampling_at
from napari_tta.models.card import ModelCard

ASSUMED = ("act", "norm", "dropout")
_LEVELS = ("conv_0", "down_1.convs", "down_2.convs", "down_3.convs", "down_4.convs", "upcat_1.convs")
_FIRST = "conv_0.conv_0"


def recognise(shapes: Shapes) -> ModelCard | None:
    if f"{_FIRST}.conv.weight" not in shapes:
        return None
    arguments = {
        "features": [shapes[f"{level}.conv_0.conv.weight"][0] for level in _LEVELS],
        "norm": norm_at(shapes, f"{_FIRST}.adn.N"),
        "act": activation_at(shapes, f"{_FIRST}.adn.A", ["leakyrelu", {"negative_slope": 0.1, "inplace": True}]),
        "bias": f"{_FIRST}.conv.bias" in shapes,
        "upsample": upsampling_at(shapes, "upcat_4.upsample"),
        "dropout": 0.0,
    }
    return monai_card(shapes[f"{_FIRST}.conv.weight"], shapes["final_conv.weight"][0], arguments)


def new_arguments(width: int | None) -> dict[str, Any]:
    return {"features": [(width or 32) * factor for factor in (1, 1, 2, 4, 8, 1)], "norm": "batch"}


def build(card: ModelCard) -> nn.Module:
    from monai.networks.nets.basic_unet import BasicUNet, UpCat

    network = BasicUNet(card.dimensions, card.channels, card.outputs, **card.arguments)
    for module in network.modules():
        if isinstance(module, UpCat):
            # Inputs arrive padded to the stride. Padding here too, even by nothing, would undo channels-last.
            module.is_pad = False
    return network
