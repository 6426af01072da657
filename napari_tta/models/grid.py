"""The way from an image's own grid to the network's, and back."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from napari_tta.errors import TTAError
from napari_tta.io.axes import slicing_axis
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.models.intensity import network_input
from napari_tta.models.resampling import area_resize, interpolate


@dataclass(frozen=True)
class Grid:
    """The network works on samples (planes or volumes), in arrays of the shape (samples, channels, *working_shape)."""

    sizes: dict[str, int]
    """Of the image's axes in its own order, without the channels."""
    stacked: str
    """The axes along which samples follow one another."""
    seen: str
    """The axes within a sample."""
    working_shape: tuple[int, ...]
    working_spacing: tuple[float, ...]

    @classmethod
    def of(cls, scan: Scan, card: ModelCard) -> "Grid":
        sizes = {axis: scan.sizes[axis] for axis in scan.grid_axes}
        if card.dimensions == 3 and sizes.get("Z", 1) == 1:
            raise TTAError(f"The model is 3D, but the image has no Z axis with several slices (its axes: {scan.axes}).")
        seen = "ZYX" if card.dimensions == 3 else "ZYX".replace(slicing_axis(scan), "")
        stacked = "".join(axis for axis in "TZYX" if axis in sizes and axis not in seen)
        shape = tuple(card.size or sizes[axis] for axis in seen)
        in_plane = scan.spacing.get("X", 1.0)
        spacing = [scan.spacing.get(axis, in_plane) * sizes[axis] / n for axis, n in zip(seen, shape, strict=True)]
        return cls(sizes, stacked, seen, shape, tuple(spacing))

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in self.stacked)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in self.seen)

    def samples(self, scan: Scan) -> np.ndarray:
        """The scan as (samples, *sample_shape, channels)."""
        data = scan.expanded(self.stacked + self.seen + "C")
        return data.reshape(math.prod(self.stack_shape), *self.sample_shape, data.shape[-1])

    def to_network(self, scan: Scan, card: ModelCard) -> torch.Tensor:
        values = np.moveaxis(network_input(self.samples(scan), card, rgb=scan.rgb), -1, 1)
        resized = torch.from_numpy(area_resize(values, self.working_shape))
        return resized.expand(-1, card.channels, *self.working_shape)

    def to_sample_shape(self, maps: torch.Tensor) -> torch.Tensor:
        return interpolate(maps, self.sample_shape)

    def to_image(self, samples: np.ndarray) -> np.ndarray:
        """From (samples, *sample_shape) to the image's own order of axes."""
        order = self.stacked + self.seen
        return samples.reshape(*self.stack_shape, *self.sample_shape).transpose([order.index(a) for a in self.sizes])

    def locate(self, sample: int, corner: np.ndarray) -> np.ndarray:
        """From a pixel's corner on the working grid to image coordinates, in which pixels' centres are whole."""
        within = corner * np.divide(self.sample_shape, self.working_shape) - 0.5
        position = [*np.unravel_index(sample, self.stack_shape), *within]
        return np.array([position[(self.stacked + self.seen).index(axis)] for axis in self.sizes])
