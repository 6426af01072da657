"""Where a run's arrays lie in the viewer: on a level of a layer, from a corner on."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from napari.layers import Layer

from napari_tta.gui.layers.layer_image import LayerImage, own_transform, placement_of
from napari_tta.gui.layers.source import LayerSource

if TYPE_CHECKING:
    from pathlib import Path

    from napari_tta.engine.run import Run


@dataclass(frozen=True, eq=False)
class Anchor:
    """The image layer that a run was made on, and the part of it that the run covers."""

    layer: Layer
    source: LayerSource
    """For the layers that show the run."""
    level: int
    shape: tuple[int, ...]
    """Of that level when the run began, without any colours."""
    box: dict[str, range]
    """Empty for the whole image."""
    whole_source: LayerSource
    """The same for a layer that covers the whole image."""

    @classmethod
    def of_image(cls, layer: Layer, image: LayerImage, axes: str) -> Self:
        ndim = len(image.units)
        shape = tuple(image.data.shape[:ndim])
        source = replace(image.source, axes=axes[:ndim], order=image.source.order[:ndim], shape=shape)
        return cls(layer, source, image.level, shape, {}, source)

    def of_run(self, run: "Run", checkpoint: "Path | None") -> Self:
        box, geometry, sizes = run.image.box, run.image.scan.geometry, zip(self.source.axes, self.shape, strict=True)
        shape = tuple(len(box[axis]) if axis in box else length for axis, length in sizes)
        oriented = geometry if geometry.is_oriented else None
        return replace(
            self, source=replace(self.source, shape=shape, geometry=oriented, checkpoint=checkpoint), box=box
        )

    def whole(self) -> Self:
        return replace(self, source=self.whole_source, box={})

    def in_image(self, indices: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        """From indices on the run's grid to those of a layer that covers the whole image."""
        along = dict(zip(self.source.axes.replace("C", ""), indices, strict=True))
        starts = {axis: part.start for axis, part in self.box.items()}
        return tuple(along.get(axis, 0 * indices[0]) + starts.get(axis, 0) for axis in self.source.axes)

    def cropped(self, array: np.ndarray) -> np.ndarray:
        """The run's part of an array on the whole image's grid."""
        return array[tuple(slice(part.start, part.stop) for part in self.box.values())]

    @property
    def channel_axis(self) -> int | None:
        """Of a layer that has a slider for its channels."""
        return self.source.axes.index("C") if "C" in self.source.axes else None

    @property
    def identity(self) -> tuple:
        """Equal for runs whose masks cover the same pixels."""
        return self.layer.unique_id, self.source.axes, self.shape, self.box

    def placement(self) -> dict[str, Any]:
        corner = [self.box[axis].start if axis in self.box else 0 for axis in self.source.axes]
        return placement_of(self.layer, self.level, corner if self.box else ())

    def to_world(self, position: np.ndarray) -> np.ndarray:
        """From coordinates in the mask."""
        if self.channel_axis is not None:
            position = np.insert(position, self.channel_axis, 0)
        return (self._matrix @ [*position, 1])[:-1]

    def from_world(self, point: np.ndarray) -> np.ndarray:
        position = np.linalg.solve(self._matrix, [*point, 1])[:-1]
        return position if self.channel_axis is None else np.delete(position, self.channel_axis)

    @property
    def _matrix(self) -> np.ndarray:
        placement = self.placement()
        return placement["affine"] @ own_transform(placement).affine_matrix

    def on_every_channel(self, array: np.ndarray) -> np.ndarray:
        """One array seen at each position of the channel slider, so that painting on one channel paints all."""
        if self.channel_axis is None:
            return array
        shape, strides = list(array.shape), list(array.strides)
        shape.insert(self.channel_axis, self.shape[self.channel_axis])
        strides.insert(self.channel_axis, 0)
        return np.lib.stride_tricks.as_strided(array, shape, strides)

    def on_one_channel(self, array: np.ndarray) -> np.ndarray:
        return array if self.channel_axis is None else array[(slice(None),) * self.channel_axis + (0,)]

    def lines_on_every_channel(self, lines: np.ndarray, kinds: list[str]) -> tuple[np.ndarray, list[str]]:
        if self.channel_axis is None:
            return lines, kinds
        channels = self.shape[self.channel_axis]
        copies = [np.insert(lines, self.channel_axis, [channel, 0], axis=2) for channel in range(channels)]
        return np.concatenate(copies), kinds * channels

    def part_of(self, labels: Layer) -> Any:
        """The labels under the mask, or None if the layer does not have the image's shape."""
        index = {axis: slice(part.start, part.stop) for axis, part in self.box.items()}
        within = [0 if axis == "C" else index.get(axis, slice(None)) for axis in self.source.axes]
        spatial = [axis for axis, name in enumerate(self.source.axes) if name != "C"]
        for level in labels.data if labels.multiscale else [labels.data]:
            if tuple(level.shape) == self.shape:
                return level[tuple(within)]
            if tuple(level.shape) == tuple(self.shape[axis] for axis in spatial):
                return level[tuple(within[axis] for axis in spatial)]
        return None
