"""MONAI's DynUNet, in 2D and 3D."""

from typing import Any

from torch import nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._monai import activation_at, monai_card, norm_at
from napari_tta.models.architectures._parts import run_length
from napari_tta.models.card import ModelCard

ASSUMED = ("act_name", "norm_name", "dropout")


def recognise(shapes: Shapes) -> ModelCard | None:
    if "input_block.conv1.conv.weight" not in shapes:
        return None
    downs = [f"downsamples.{index}" for index in range(run_length(shapes, "downsamples.{}.conv1.conv.weight"))]
    kernels = [shapes[f"{block}.conv1.conv.weight"] for block in ("input_block", *downs, "bottleneck")]
    # A transposed convolution's stride is its kernel, and must undo the stride on the way down.
    ups = [list(shapes[f"upsamples.{index}.transp_conv.conv.weight"][2:]) for index in range(len(downs), -1, -1)]
    heads = run_length(shapes, "deep_supervision_heads.{}.conv.conv.weight")
    arguments = {
        "filters": [kernel[0] for kernel in kernels],
        "kernel_size": [list(kernel[2:]) for kernel in kernels],
        "strides": [[1] * len(ups[0]), *ups],
        "upsample_kernel_size": ups,
        "res_block": any(".conv3." in key for key in shapes),
        "trans_bias": "upsamples.0.transp_conv.conv.bias" in shapes,
        "deep_supervision": heads > 0,
        "deep_supr_num": max(heads, 1),
        "norm_name": norm_at(shapes, "input_block.norm1"),
        "act_name": activation_at(
            shapes, "input_block.lrelu", ["leakyrelu", {"negative_slope": 0.01, "inplace": True}]
        ),
        "dropout": None,
    }
    return monai_card(kernels[0], shapes["output_block.conv.conv.weight"][0], arguments)


def new_arguments(width: int | None) -> dict[str, Any]:
    return {
        "filters": [(width or 32) * factor for factor in (1, 2, 4, 8, 10)],
        "kernel_size": [3] * 5,
        "strides": [1, 2, 2, 2, 2],
        "upsample_kernel_size": [2] * 4,
        "norm_name": "batch",
    }


def build(card: ModelCard) -> nn.Module:
    from monai.networks.nets.dynunet import DynUNet, DynUNetSkipLayer

    network = DynUNet(card.dimensions, card.channels, card.outputs, **card.arguments)
    # The heads keep their weights but never run: the network would hold on to their outputs, graph and all.
    network.deep_supervision = False
    for module in network.modules():
        if isinstance(module, DynUNetSkipLayer):
            module.heads = None
    return network
