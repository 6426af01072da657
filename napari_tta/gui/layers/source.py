"""What a layer remembers of the file that it, or the image that it segments, came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

ORIGIN_KEY = "napari_tta"


@dataclass(frozen=True, eq=False)
class LayerSource:
    axes: str
    """Of the layer's data."""
    order: tuple[int, ...]
    """For each of those axes, its place in the file."""
    header: Any = None
    path: Path | None = None
    checkpoint: Path | None = None

    def in_file_order(self, axes: str) -> str:
        return "".join(axis for _, axis in sorted(zip(self.order, axes, strict=True)))

    def in_layer_order(self, axes: str) -> str:
        return "".join(axes[sorted(self.order).index(place)] for place in self.order)
