"""What a layer remembers of the file that it, or the image that it segments, came from."""

from dataclasses import dataclass
from pathlib import Path

from napari_tta.io.geometry import Geometry

SOURCE_KEY = "napari_tta"


@dataclass(frozen=True, eq=False)
class LayerSource:
    """Kept in a layer's metadata under `SOURCE_KEY`, so that a mask can be saved in its image's place."""

    axes: str
    """Of the layer's data."""
    order: tuple[int, ...]
    """For each of those axes, its place in the file."""
    shape: tuple[int, ...] = ()
    """Of the data that `geometry` describes. A layer that was cropped keeps its metadata."""
    geometry: Geometry | None = None
    """Of a medical image, whose direction a layer cannot show."""
    path: Path | None = None
    stem: str = ""
    """The file's, with the image's name if the file holds several."""
    channel_names: tuple[str, ...] = ()
    checkpoint: Path | None = None

    def in_file_order(self, axes: str) -> str:
        return "".join(axis for _, axis in sorted(zip(self.order, axes, strict=True)))

    def in_layer_order(self, axes: str) -> str:
        return "".join(axes[sorted(self.order).index(place)] for place in self.order)
