"""The 2D DSCNet (Qi et al., ICCV 2023), original or "pro", with the key names of its checkpoints."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._parts import is_2d_kernel, require_2d, sigmoid_ending
from napari_tta.models.architectures._snake import SnakeConvolution, group_norm
from napari_tta.models.card import ModelCard

ASSUMED = ("extend_scope",)

_ENCODER, _DECODER = (0, 2, 4, 6), (12, 14, 16)
"""The numbers in the names of the stages."""


def recognise(shapes: Shapes) -> ModelCard | None:
    if not is_2d_kernel(shapes, "conv0x.dsc_conv_x.weight"):
        return None
    width, channels, taps, _ = shapes["conv0x.dsc_conv_x.weight"]
    return ModelCard(
        dimensions=2,
        channels=channels,
        outputs=shapes["out_conv.weight"][0],
        arguments=new_arguments(width) | {"taps": taps, "pro": "conv0x.gn_offset.weight" in shapes},
        output_kind="probabilities",
    )


def new_arguments(width: int | None) -> dict[str, Any]:
    return {"width": width or 16, "taps": 9, "pro": True, "extend_scope": 1.0}


def build(card: ModelCard) -> nn.Module:
    require_2d(card, "dscnet")
    return _Network(card.channels, card.outputs, sigmoid_ending(card), **card.arguments)


class _Plain(nn.Module):
    """A 3×3 convolution, a group norm and a ReLU."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.conv, self.gn = nn.Conv2d(channels, width, 3, padding=1), group_norm(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.gn(self.conv(features)).relu()


class _Network(nn.Module):
    """A four-level U-Net whose stages each merge a plain, a horizontal snake and a vertical snake convolution."""

    def __init__(self, channels: int, outputs: int, ending: nn.Module, width: int, **snake: Any) -> None:
        super().__init__()
        inputs = [channels, *(width * factor for factor in (1, 2, 4, 8 + 4, 4 + 2, 2 + 1))]
        widths = [width * factor for factor in (1, 2, 4, 8, 4, 2, 1)]
        for stage, before, after in zip(_ENCODER + _DECODER, inputs, widths, strict=True):
            self.add_module(f"conv{stage}0", _Plain(before, after))
            self.add_module(f"conv{stage}x", SnakeConvolution(before, after, horizontal=True, **snake))
            self.add_module(f"conv{stage}y", SnakeConvolution(before, after, horizontal=False, **snake))
            self.add_module(f"conv{stage + 1}", _Plain(3 * after, after))
        self.out_conv, self.ending = nn.Conv2d(width, outputs, 1), ending

    def forward(self, images: Tensor) -> Tensor:
        features, skips = self._stage(_ENCODER[0], images), []
        for stage in _ENCODER[1:]:
            skips.append(features)
            features = self._stage(stage, functional.max_pool2d(features, 2))
        for stage in _DECODER:
            upsampled = functional.interpolate(features, scale_factor=2, mode="bilinear", align_corners=True)
            features = self._stage(stage, torch.cat([upsampled, skips.pop()], dim=1))
        return self.ending(self.out_conv(features))

    def _stage(self, stage: int, features: Tensor) -> Tensor:
        branches = [self.get_submodule(f"conv{stage}{branch}")(features) for branch in "0xy"]
        return self.get_submodule(f"conv{stage + 1}")(torch.cat(branches, dim=1))
