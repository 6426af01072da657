"""MONAI's UNet, in 2D and 3D."""

from typing import Any

from torch import nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._monai import activation_at, monai_card, norm_at
from napari_tta.models.architectures._parts import run_length
from napari_tta.models.card import ModelCard

ASSUMED = ("strides", "act", "norm", "adn_ordering", "dropout")

_DEEPER = "1.submodule."


def recognise(shapes: Shapes) -> ModelCard | None:
    shapes = {key.removeprefix("model."): shape for key, shape in shapes.items() if key.startswith("model.")}
    units = run_length(shapes, "0.conv.unit{}.conv.weight")
    first = "conv.unit0." if units else ""
    if f"0.{first}conv.weight" not in shapes or not any(key.startswith(_DEEPER) for key in shapes):
        return None
    # A level is its way down (0), all deeper levels (1) and its way up (2).
    blocks: list[str] = []
    while f"{_DEEPER * len(blocks)}0.{first}conv.weight" in shapes:
        blocks.append(f"{_DEEPER * len(blocks)}0.")
    kernel = shapes[f"0.{first}conv.weight"]
    _, outputs, *up_kernel = shapes["2.0.conv.weight" if units else "2.conv.weight"]
    arguments = {
        "channels": [shapes[f"{block}{first}conv.weight"][0] for block in (*blocks, _DEEPER * len(blocks))],
        "strides": [2 if not units or _has_wide_shortcut(shapes, block) else 1 for block in blocks],
        "kernel_size": list(kernel[2:]),
        "up_kernel_size": up_kernel,
        "num_res_units": units,
        "act": activation_at(shapes, f"0.{first}adn.A", "relu"),
        "norm": norm_at(shapes, f"0.{first}adn.N"),
        "bias": f"0.{first}conv.bias" in shapes,
        "adn_ordering": "NDA",
        "dropout": 0.0,
    }
    return monai_card(kernel, outputs, arguments)


def new_arguments(width: int | None) -> dict[str, Any]:
    channels = [(width or 16) * factor for factor in (1, 2, 4, 8, 16)]
    return {"channels": channels, "strides": [2, 2, 2, 2], "num_res_units": 2, "norm": "batch"}


def build(card: ModelCard) -> nn.Module:
    from monai.networks.nets.unet import UNet

    return UNet(card.dimensions, card.channels, card.outputs, **card.arguments)


def _has_wide_shortcut(shapes: Shapes, block: str) -> bool:
    """Only a residual unit with a stride has one."""
    return any(taps > 1 for taps in shapes.get(f"{block}residual.weight", ())[2:])
