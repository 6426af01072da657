"""The residual 3D U-Net of TEGDA (Zhou et al., MICCAI 2025), with the key names of its checkpoints."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.errors import TTAError
from napari_tta.models.architectures import Shapes
from napari_tta.models.card import ModelCard

ASSUMED = ()

_DROPOUT_BY_LEVEL = {1: 0.05, 2: 0.1, 3: 0.2, 4: 0.3, 5: 0.5}


def recognise(shapes: Shapes) -> ModelCard | None:
    if "main_final_1.weight" not in shapes:
        return None
    width, channels, *_ = shapes["encoder.conv1.conv1.0.weight"]
    outputs = shapes["main_final_1.weight"][0]
    return ModelCard(dimensions=3, channels=channels, outputs=outputs, arguments=new_arguments(width))


def new_arguments(width: int | None) -> dict[str, Any]:
    return {"width": width or 16}


def build(card: ModelCard) -> nn.Module:
    if card.dimensions != 3:
        raise TTAError("tegda_unet3d is a 3D network.")
    return _UNet(card.channels, card.outputs, **card.arguments)


def _cube(side: int, level: int) -> tuple[int, int, int]:
    """The first level works within slices."""
    return (1 if level == 1 else side, side, side)


def _normed(conv: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return nn.Sequential(conv, nn.BatchNorm3d(conv.out_channels))


def _activated(conv: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return _normed(conv).append(nn.LeakyReLU(inplace=True))


class _TwoConvs(nn.Module):
    """Two convolutions with batch norms, whose result is added to a shortcut."""

    def __init__(self, channels: int, width: int, level: int, dropout: float = 0.0) -> None:
        super().__init__()
        kernel = _cube(3, level)
        self.conv1 = _activated(nn.Conv3d(channels, width, kernel, padding="same")).append(nn.Dropout(dropout))
        self.conv2 = _normed(nn.Conv3d(width, width, kernel, padding="same"))

    def added_to(self, shortcut: Tensor, features: Tensor) -> Tensor:
        return functional.leaky_relu(self.conv2(self.conv1(features)) + shortcut, inplace=True)


class _Residual(_TwoConvs):
    """An encoder block: two convolutions with dropout between them, plus the input."""

    def __init__(self, channels: int, width: int, level: int) -> None:
        super().__init__(channels, width, level, _DROPOUT_BY_LEVEL.get(level, 0.0))
        self.conv_trans = nn.Identity() if channels == width else _activated(nn.Conv3d(channels, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.added_to(self.conv_trans(features), features)


class _Up(nn.Module):
    """A decoder level: a transposed convolution, plus two convolutions of it joined to the skip connection."""

    def __init__(self, width: int, level: int) -> None:
        super().__init__()
        self.up = _activated(nn.ConvTranspose3d(2 * width, width, _cube(2, level), _cube(2, level)))
        self.conv = _TwoConvs(2 * width, width, level)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        upsampled = self.up(features)
        return self.conv.added_to(upsampled, torch.cat([skip, upsampled], dim=1))


class _UNet(nn.Module):
    """A six-level residual U-Net. The depth must be a multiple of 16, the height and the width of 32."""

    def __init__(self, channels: int, outputs: int, width: int) -> None:
        super().__init__()
        self.encoder, self.main_decoder_1 = nn.ModuleDict(), nn.ModuleDict()
        self.main_final_1 = nn.Conv3d(width, outputs, 1)
        for level in _DROPOUT_BY_LEVEL:
            self.encoder[f"conv{level}"] = _Residual(channels, width, level)
            self.encoder[f"pool{level}"] = _activated(nn.Conv3d(width, 2 * width, _cube(2, level), _cube(2, level)))
            self.main_decoder_1[f"up_concat{level}"] = _Up(width, level)
            channels = width = 2 * width
        self.encoder["center"] = _Residual(width, width, level=6)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for level in _DROPOUT_BY_LEVEL:
            skips.append(self.encoder[f"conv{level}"](features))
            features = self.encoder[f"pool{level}"](skips[-1])
        features = self.encoder["center"](features)
        for level in reversed(_DROPOUT_BY_LEVEL):
            features = self.main_decoder_1[f"up_concat{level}"](features, skips.pop())
        return self.main_final_1(features)
