"""The 2D U-Net of TEGDA (Zhou et al., MICCAI 2025), with the key names of its checkpoints."""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from napari_tta.errors import TTAError
from napari_tta.models.architectures import Shapes
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.torch_internals import convolve

ASSUMED = ()


def recognise(shapes: Shapes) -> ModelCard | None:
    if "enc.down_path.0.conv_conv.0.weight" not in shapes:
        return None
    width, channels, *_ = shapes["enc.down_path.0.conv_conv.0.weight"]
    outputs = shapes["dec1.last.weight"][0]
    return ModelCard(dimensions=2, channels=channels, outputs=outputs, arguments=new_arguments(width))


def new_arguments(width: int | None) -> dict[str, Any]:
    return {"width": width or 16}


def build(card: ModelCard) -> nn.Module:
    if card.dimensions != 2:
        raise TTAError("tegda_unet2d is a 2D network.")
    return _UNet(card.channels, card.outputs, **card.arguments)


def _layers(conv: nn.Conv2d, dropout: float = 0.0) -> nn.Sequential:
    width = conv.out_channels
    return nn.Sequential(
        conv,
        nn.BatchNorm2d(width),
        nn.LeakyReLU(inplace=True),
        nn.Dropout(dropout),
        nn.Conv2d(width, width, 3, padding=1),
        nn.BatchNorm2d(width),
        nn.LeakyReLU(inplace=True),
    )


class _Block(nn.Module):
    """Two 3×3 convolutions, each with a batch norm and a leaky ReLU."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.conv_conv = _layers(nn.Conv2d(channels, width, 3, padding=1))

    def forward(self, features: Tensor) -> Tensor:
        return self.conv_conv(features)


class _Doubling(nn.ModuleDict):
    """A 1×1 convolution that halves the channels, and a bilinear upsampling that doubles each side."""

    def forward(self, features: Tensor) -> Tensor:
        # The authors upsample first. The two commute, and this order is less work. As a function, the
        # convolution is not taken for a part of the bottleneck.
        conv: Any = self["1"]
        narrowed = functional.conv2d(features, conv.weight, conv.bias)
        return functional.interpolate(narrowed, scale_factor=2, mode="bilinear")


class _Joining(nn.Conv2d):
    """A convolution of the upsampled map joined to the skip connection, given the latter's term ready-made."""

    def forward(self, parts: Any) -> Tensor:
        upsampled, skip_term = parts
        return convolve(self, upsampled, self.weight[:, : self.out_channels], None).add_(skip_term)


class _SkipTerm(nn.Module):
    """The skip connection's term of a `_Joining` convolution. It is a module so that its map can be cached."""

    def forward(self, conv: _Joining, skip: Tensor) -> Tensor:
        return convolve(conv, skip, conv.weight[:, conv.out_channels :], conv.bias)


class _Up(nn.Module):
    """A decoder level: upsampling, and two convolutions that take in the skip connection."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.up = _Doubling({"1": nn.Conv2d(2 * width, width, 1)})
        self.conv_block: Any = nn.ModuleDict({"conv_conv": _layers(_Joining(2 * width, width, 3, padding=1), dropout)})
        self.skip_term = _SkipTerm()

    def term_of(self, skip: Tensor) -> Tensor:
        return self.skip_term(self.conv_block.conv_conv[0], skip)

    def forward(self, features: Tensor, skip_term: Tensor) -> Tensor:
        return self.conv_block.conv_conv((self.up(features), skip_term))


class _Encoder(nn.Module):
    """Five blocks with max-pools between them. It returns each block's map, finest first."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.down_path = nn.ModuleList(_Block(*pair) for pair in pairwise(widths))
        self.pools = nn.ModuleList([nn.Identity(), *(nn.MaxPool2d(2) for _ in widths[2:])])

    def forward(self, features: Tensor) -> list[Tensor]:
        levels = []
        for pool, block in zip(self.pools, self.down_path, strict=True):
            features = block(pool(features))
            levels.append(features)
        return levels


class _Decoder(nn.Module):
    """Four decoder levels and a 1×1 convolution, from the encoder's maps to logits."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.up_path = nn.ModuleList(_Up(width * factor, 0.5 if factor == 8 else 0.0) for factor in (8, 4, 2, 1))
        self.last = nn.Conv2d(width, outputs, 1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        features = levels.pop()
        ups: Any = self.up_path
        # All before the first dropout, so that the passes with dropout share them.
        terms = [up.term_of(levels.pop()) for up in ups]
        for up in ups:
            features = up(features, terms.pop(0))
        return self.last(features)


class _UNet(nn.Module):
    """A five-level U-Net with batch norms and one dropout layer. Sides must be multiples of 16."""

    def __init__(self, channels: int, outputs: int, width: int) -> None:
        super().__init__()
        self.enc = _Encoder([channels, *(width * factor for factor in (1, 2, 4, 8, 16))])
        self.dec1 = _Decoder(width, outputs)

    def forward(self, images: Tensor) -> Tensor:
        return self.dec1(self.enc(images))
