"""The 2D CS²-Net (Mou et al., Medical Image Analysis 2021), with the key names of its checkpoints."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._parts import (
    in_full_precision,
    is_2d_kernel,
    require_2d,
    sigmoid_ending,
    two_convolutions,
)
from napari_tta.models.card import ModelCard

ASSUMED = ()

_LEVELS = (1, 2, 3, 4)


def recognise(shapes: Shapes) -> ModelCard | None:
    if not is_2d_kernel(shapes, "enc_input.conv1x1.weight"):
        return None
    width, channels, *_ = shapes["enc_input.conv1x1.weight"]
    outputs = shapes["final.weight"][0]
    return ModelCard(
        dimensions=2, channels=channels, outputs=outputs, arguments=new_arguments(width), output_kind="probabilities"
    )


def new_arguments(width: int | None) -> dict[str, Any]:
    return {"width": width or 32}


def build(card: ModelCard) -> nn.Module:
    require_2d(card, "cs2net")
    return _Network(card.channels, card.outputs, sigmoid_ending(card), **card.arguments)


class _Residual(nn.Module):
    """Two 3×3 convolutions with batch norms, plus a 1×1 convolution of the input."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)
        self.conv1x1 = nn.Conv2d(channels, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(features)).relu()
        return (self.bn2(self.conv2(inner)).relu() + self.conv1x1(features)).relu()


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """The dot products are unscaled and run into the thousands, where bfloat16 would scramble the softmax."""
    with torch.autocast(values.device.type, enabled=False):
        rows = [in_full_precision(each)[:, None].contiguous() for each in (queries, keys, values)]
        return functional.scaled_dot_product_attention(rows[0], rows[1], rows[2], scale=1.0)[:, 0]


def _projection(width: int, kernel: tuple[int, int]) -> nn.Sequential:
    conv = nn.Conv2d(width, width // 8, kernel, padding=(kernel[0] // 2, kernel[1] // 2))
    return nn.Sequential(conv, nn.BatchNorm2d(width // 8), nn.ReLU(inplace=True))


class _SpatialAttention(nn.Module):
    """Self-attention between all positions of a map (batch, width, rows, columns), added to that map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = _projection(width, (1, 3)), _projection(width, (3, 1))
        self.value = nn.Conv2d(width, width, 1)
        self.gamma = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        by_position = [part(features).flatten(2).mT for part in (self.query, self.key, self.value)]
        return features + self.gamma * _attend(*by_position).mT.reshape(features.shape)


class _ChannelAttention(nn.Module):
    """Self-attention between the channels of a map (batch, width, rows, columns), added to that map."""

    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        by_channel = features.flatten(2)
        # The authors subtract the products from their row's maximum, which a softmax cannot tell from negating them.
        return features + self.gamma * _attend(-by_channel, by_channel, by_channel).reshape(features.shape)


class _Attention(nn.Module):
    """The sum of the bottleneck's map and its spatial and channel attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sab, self.cab = _SpatialAttention(width), _ChannelAttention()

    def forward(self, features: Tensor) -> Tensor:
        return features + self.sab(features) + self.cab(features)


class _Network(nn.Module):
    """A five-level residual U-Net with attention at its bottleneck. Sides must be multiples of 16."""

    def __init__(self, channels: int, outputs: int, ending: nn.Module, width: int) -> None:
        super().__init__()
        self.enc_input = _Residual(channels, width)
        self.final, self.ending = nn.Conv2d(width, outputs, 1), ending
        for level in _LEVELS:
            self.add_module(f"encoder{level}", _Residual(width, 2 * width))
            self.add_module(f"deconv{level}", nn.ConvTranspose2d(2 * width, width, 2, stride=2))
            self.add_module(f"decoder{level}", nn.ModuleDict({"conv": two_convolutions(2 * width, width, width)}))
            width *= 2
        self.affinity_attention = _Attention(width)
        self.attention_fuse = nn.Conv2d(2 * width, width, 1)  # In the checkpoints, but never run.

    def forward(self, images: Tensor) -> Tensor:
        features, skips = self.enc_input(images), []
        for level in _LEVELS:
            skips.append(features)
            features = self.get_submodule(f"encoder{level}")(functional.max_pool2d(features, 2))
        features = self.affinity_attention(features)
        for level in reversed(_LEVELS):
            upsampled = self.get_submodule(f"deconv{level}")(features)
            features = self.get_submodule(f"decoder{level}.conv")(torch.cat([skips.pop(), upsampled], dim=1))
        return self.ending(self.final(features))
