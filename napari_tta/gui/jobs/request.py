"""What the user has chosen in the Adapt dock, as values that can be compared."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from napari.layers import Image

from napari_tta.gui.layers.layer_image import LayerImage
from napari_tta.methods.settings import Settings

Bounds = tuple[tuple[int, int], ...]
"""Start and stop along each axis of a layer's data."""


@dataclass(frozen=True)
class ModelChoice:
    """A bundled model's name or a checkpoint's path, with the user's changes to its card, and its device."""

    source: str
    card: dict[str, Any]
    trust: bool
    device: str


@dataclass(frozen=True)
class ImageChoice:
    """An image layer, and how it is to be read."""

    layer: Image
    other_channels: tuple[Image, ...]
    level: int
    axes: str | None
    channel: int | None
    scale: tuple[float, ...]

    def read(self) -> LayerImage:
        return LayerImage.from_layer(self.layer, self.level).with_channels(self.other_channels)


@dataclass(frozen=True)
class Choices:
    """All that the dock's controls say about the next run."""

    model: ModelChoice
    image: ImageChoice
    method: str
    settings: Settings
    marks_checksum: int


@dataclass(frozen=True)
class Request:
    """A run that the user asks for: their choices, the part of the image, and its data and marks at that moment."""

    choices: Choices
    bounds: Bounds | None
    image: LayerImage = field(compare=False)
    marks: np.ndarray | None = field(compare=False)
    """On the whole image's grid."""

    def changed(self, **choices: Any) -> Self:
        return replace(self, choices=replace(self.choices, **choices))
