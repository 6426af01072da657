"""Pieces that several architectures share."""

from importlib import import_module
from itertools import count
from types import ModuleType

import torch
from torch import Tensor, nn

from napari_tta.errors import TTAError, explained
from napari_tta.models.architectures import Shapes
from napari_tta.models.card import ModelCard


def library(module: str, package: str, extra: str) -> ModuleType:
    """Import a module of an optional package, or else say how to install that."""
    with explained(f"This model needs {package}, which is installed but fails to import"):
        try:
            return import_module(module)
        except ModuleNotFoundError:
            raise TTAError(f"This model needs the {extra} extra: pip install {package}.") from None


def run_length(shapes: Shapes, key: str, start: int = 0) -> int:
    """How many consecutive numbers in place of the key's braces give a key of the state dict."""
    return next(number for number in count(start) if key.format(number) not in shapes) - start


def is_2d_kernel(shapes: Shapes, key: str) -> bool:
    return len(shapes.get(key, ())) == 4


def require_2d(card: ModelCard, name: str) -> None:
    if card.dimensions != 2:
        raise TTAError(f"{name} is a 2D network.")


def two_convolutions(channels: int, middle: int, width: int, bias: bool = True) -> nn.Sequential:
    layers = nn.Sequential()
    for before, after in ((channels, middle), (middle, width)):
        layers.extend([nn.Conv2d(before, after, 3, padding=1, bias=bias), nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
    return layers


def in_full_precision(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def sigmoid_ending(card: ModelCard) -> nn.Module:
    """The authors' sigmoid, which a network that is trained here goes without."""
    return _Sigmoid() if card.output_kind == "probabilities" else nn.Identity()


class _Sigmoid(nn.Module):
    """A sigmoid that is computed in at least float32."""

    def forward(self, logits: Tensor) -> Tensor:
        # In bfloat16 every logit above 6 would give exactly 1.
        return in_full_precision(logits).sigmoid()
