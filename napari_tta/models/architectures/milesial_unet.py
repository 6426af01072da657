"""A 2D U-Net with the key names of the checkpoints of github.com/milesial/Pytorch-UNet."""

from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._parts import is_2d_kernel, require_2d, run_length, two_convolutions
from napari_tta.models.card import ModelCard

ASSUMED = ()


def recognise(shapes: Shapes) -> ModelCard | None:
    if not is_2d_kernel(shapes, "inc.double_conv.0.weight"):
        return None

    def widths(block: str) -> list[int]:
        return [shapes[f"{block}.double_conv.{place}.weight"][0] for place in (0, 3)]

    levels = range(1, 1 + run_length(shapes, "down{}.maxpool_conv.1.double_conv.0.weight", start=1))
    is_transposed = "up1.up.weight" in shapes
    arguments = {
        "encoder": [widths("inc"), *(widths(f"down{level}.maxpool_conv.1") for level in levels)],
        "decoder": [widths(f"up{level}.conv") for level in levels],
        "transposed": [shapes[f"up{level}.up.weight"][1] for level in levels] if is_transposed else None,
        "bias": "inc.double_conv.0.bias" in shapes,
    }
    channels, outputs = shapes["inc.double_conv.0.weight"][1], shapes["outc.conv.weight"][0]
    return ModelCard(dimensions=2, channels=channels, outputs=outputs, arguments=arguments)


def new_arguments(width: int | None) -> dict[str, Any]:
    widths = [(width or 64) * factor for factor in (1, 2, 4, 8, 16)]
    pairs = [[each, each] for each in widths]
    return {"encoder": pairs, "decoder": pairs[-2::-1], "transposed": widths[-2::-1], "bias": False}


def build(card: ModelCard) -> nn.Module:
    require_2d(card, "milesial_unet")
    return _UNet(card.channels, card.outputs, **card.arguments)


class _Block(nn.Module):
    """Two 3×3 convolutions, each with a batch norm and a ReLU."""

    def __init__(self, channels: int, middle: int, width: int, bias: bool) -> None:
        super().__init__()
        self.double_conv = two_convolutions(channels, middle, width, bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.double_conv(features)


class _Down(nn.Module):
    """An encoder level: a 2×2 max-pool and a block."""

    def __init__(self, block: _Block) -> None:
        super().__init__()
        self.maxpool_conv = nn.Sequential(nn.MaxPool2d(2), block)

    def forward(self, features: Tensor) -> Tensor:
        return self.maxpool_conv(features)


class _Up(nn.Module):
    """A decoder level: a block on the skip connection and the upsampled map, joined in that order."""

    def __init__(self, up: nn.Module, block: _Block) -> None:
        super().__init__()
        self.up, self.conv = up, block

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.conv(torch.cat([skip, self.up(features)], dim=1))


class _UNet(nn.Module):
    """A U-Net with batch norms.

    `encoder` and `decoder` hold each block's middle and final width. `transposed` holds the widths of the transposed
    convolutions, or is None for bilinear upsampling.
    """

    def __init__(
        self,
        channels: int,
        outputs: int,
        encoder: list[list[int]],
        decoder: list[list[int]],
        transposed: list[int] | None,
        bias: bool,
    ) -> None:
        super().__init__()
        self.levels = range(1, len(encoder))
        for level, (middle, width) in enumerate(encoder):
            block = _Block(channels, middle, width, bias)
            self.add_module(f"down{level}" if level else "inc", _Down(block) if level else block)
            channels = width
        for level, (middle, width) in zip(self.levels, decoder, strict=True):
            up: nn.Module = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
            if transposed:
                up = nn.ConvTranspose2d(channels, transposed[level - 1], 2, stride=2)
                channels = transposed[level - 1]
            self.add_module(f"up{level}", _Up(up, _Block(encoder[-1 - level][1] + channels, middle, width, bias)))
            channels = width
        self.outc = nn.ModuleDict({"conv": nn.Conv2d(channels, outputs, 1)})

    def forward(self, images: Tensor) -> Tensor:
        features, skips = self.get_submodule("inc")(images), []
        for level in self.levels:
            skips.append(features)
            features = self.get_submodule(f"down{level}")(features)
        for level in self.levels:
            features = self.get_submodule(f"up{level}")(features, skips.pop())
        return self.outc["conv"](features)
