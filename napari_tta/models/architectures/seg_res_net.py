"""MONAI's SegResNet, in 2D and 3D."""

import math
from typing import Any

from torch import nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._monai import activation_at, monai_card, norm_at, upsampling_at
from napari_tta.models.architectures._parts import run_length
from napari_tta.models.card import ModelCard

ASSUMED = ("act", "norm", "dropout_prob")

_GROUPS = 8


def recognise(shapes: Shapes) -> ModelCard | None:
    if "convInit.conv.weight" not in shapes:
        return None
    kernel = shapes["convInit.conv.weight"]
    ups = run_length(shapes, "up_samples.{}.0.conv.weight")
    arguments = {
        "init_filters": kernel[0],
        # On the way down, place 0 holds the strided convolution.
        "blocks_down": [_blocks(shapes, f"down_layers.{level}", start=1) for level in range(ups + 1)],
        "blocks_up": [_blocks(shapes, f"up_layers.{level}", start=0) for level in range(ups)],
        "upsample_mode": upsampling_at(shapes, "up_samples.0.1"),
        "norm": norm_at(shapes, "conv_final.0", ["group", {"num_groups": math.gcd(_GROUPS, kernel[0])}]),
        "act": activation_at(shapes, "act_mod", ["relu", {"inplace": True}]),
        "dropout_prob": None,
    }
    return monai_card(kernel, shapes["conv_final.2.conv.weight"][0], arguments)


def new_arguments(width: int | None) -> dict[str, Any]:
    return {"init_filters": width or 16, "norm": "batch"}


def build(card: ModelCard) -> nn.Module:
    from monai.networks.nets.segresnet import SegResNet

    return SegResNet(card.dimensions, in_channels=card.channels, out_channels=card.outputs, **card.arguments)


def _blocks(shapes: Shapes, level: str, start: int) -> int:
    return run_length(shapes, level + ".{}.conv1.conv.weight", start)
