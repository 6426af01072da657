"""MONAI's AttentionUnet, in 2D and 3D."""

from typing import Any

from torch import nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._monai import monai_card
from napari_tta.models.card import ModelCard

ASSUMED = ("strides", "dropout")


def recognise(shapes: Shapes) -> ModelCard | None:
    if "model.1.attention.W_g.0.conv.weight" not in shapes:
        return None
    levels = ["model.1"]
    while f"{levels[-1]}.submodule.1.merge.conv.weight" in shapes:
        levels.append(f"{levels[-1]}.submodule.1")
    # A transposed convolution's weight starts with the width of the level below.
    kernel, ups = shapes["model.0.conv.0.conv.weight"], [shapes[f"{level}.upconv.up.conv.weight"] for level in levels]
    arguments = {
        "channels": [kernel[0], *(up[0] for up in ups)],
        "strides": [2] * len(levels),
        "kernel_size": list(kernel[2:]),
        "up_kernel_size": list(ups[0][2:]),
        "dropout": 0.0,
    }
    return monai_card(kernel, shapes["model.2.conv.weight"][0], arguments)


def new_arguments(width: int | None) -> dict[str, Any]:
    return {"channels": [(width or 16) * factor for factor in (1, 2, 4, 8, 16)], "strides": [2, 2, 2, 2]}


def build(card: ModelCard) -> nn.Module:
    from monai.networks.nets.attentionunet import AttentionUnet

    return AttentionUnet(card.dimensions, card.channels, card.outputs, **card.arguments)
