"""MONAI's BasicUNet, in 2D and 3D."""

from typing import Any

from torch import nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.card import ModelCard

ASSUMED = ("act",)
_LEVELS = ("conv_0", "down_1.convs", "down_2.convs", "down_3.convs", "down_4.convs", "upcat_1.convs")


def recognise(shapes: Shapes) -> ModelCard | None:
    if "conv_0.conv_0.conv.weight" not in shapes:
        return None
    _, channels, *kernel = shapes["conv_0.conv_0.conv.weight"]
    has_statistics = "conv_0.conv_0.adn.N.running_mean" in shapes
    arguments = {
        "features": [shapes[f"{level}.conv_0.conv.weight"][0] for level in _LEVELS],
        "norm": "batch" if has_statistics else ["instance", {"affine": "conv_0.conv_0.adn.N.weight" in shapes}],
        "act": ["leakyrelu", {"negative_slope": 0.1, "inplace": True}],
        "bias": "conv_0.conv_0.conv.bias" in shapes,
    }
    outputs = shapes["final_conv.weight"][0]
    return ModelCard.model_validate(
        {"dimensions": len(kernel), "channels": channels, "outputs": outputs, "arguments": arguments}
    )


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
