"""An array that knows its axes and its place in the world."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from napari_tta.errors import TTAError
from napari_tta.io.damage import reading
from napari_tta.io.geometry import Geometry
from napari_tta.io.limits import check_size

UNKNOWN_AXIS = "?"
_COLOUR_NAMES = ("red", "green", "blue", "alpha")

Channel = int | str
"""A channel's index from 0, or its name."""


@dataclass(frozen=True, eq=False)
class Scan:
    """An image, a volume or a series of either, or a mask of one, with its axes and its geometry."""

    data: np.ndarray
    """An array, or anything that can be sliced like one, such as a dask or zarr array, until it is cropped."""
    axes: str
    """A letter of TZYXC for each axis, or "?" where the file does not say."""
    geometry: Geometry = field(default_factory=Geometry)
    path: Path | None = None
    rgb: bool = False
    """Whether the channels are the colours of a picture, perhaps with alpha."""
    channel_names: tuple[str, ...] = ()
    """One for each channel, where the file has them. Some may be empty."""

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.axes, self.data.shape, strict=True))

    @property
    def grid_axes(self) -> str:
        """The axes of a mask of this scan."""
        return self.axes.replace("C", "")

    @property
    def channel_labels(self) -> tuple[str, ...]:
        """A name for each channel: the file's, a colour's, or ""."""
        count, known = self.sizes.get("C", 1), _COLOUR_NAMES if self.rgb else self.channel_names
        return (*known, *[""] * count)[:count]

    @property
    def channel_choices(self) -> str:
        """As "0 DAPI, 1 GFP"."""
        return ", ".join(f"{index} {name}".strip() for index, name in enumerate(self.channel_labels))

    def with_channel(self, channel: Channel) -> Self:
        """One channel alone, without the axis C. Lazy data stays lazy."""
        names, wanted = [name.strip().casefold() for name in self.channel_labels], str(channel).strip().casefold()
        if wanted.isdecimal() and int(wanted) < len(names):
            index = int(wanted)
        elif wanted and names.count(wanted) == 1:
            index = names.index(wanted)
        else:
            problem = "several channels named" if wanted and wanted in names else "no channel"
            advice = f"choose one of {self.channel_choices}" if "C" in self.axes else f"its axes are {self.axes}"
            raise TTAError(f"The image has {problem} {channel!r}: {advice}.")
        data = self.data[tuple(index if axis == "C" else slice(None) for axis in self.axes)]
        return replace(self, data=data, axes=self.grid_axes, rgb=False, channel_names=(self.channel_labels[index],))

    def in_memory(self) -> Self:
        check_size(self.data.shape, self.path.name if self.path else "The image")
        with reading(self.path or Path("the image")):
            return replace(self, data=np.asarray(self.data))

    def arranged(self, order: str) -> Self:
        """The same scan with its axes in `order`, which may name axes that it lacks."""
        axes = "".join(axis for axis in order if axis in self.axes)
        return replace(self, data=self.data.transpose([self.axes.index(axis) for axis in axes]), axes=axes)

    def expanded(self, order: str) -> np.ndarray:
        """The data with exactly the axes of `order`; those that the scan lacks have length 1."""
        return self.arranged(order).data[tuple(slice(None) if axis in self.axes else None for axis in order)]

    def cropped(self, box: Mapping[str, range]) -> Self:
        """A part in memory, which stays in its place in the world."""
        data = np.asarray(
            self.data[tuple(slice(box[a].start, box[a].stop) if a in box else slice(None) for a in self.axes)]
        )
        return replace(self, data=data, geometry=self.geometry.starting_at({a: part.start for a, part in box.items()}))

    def on_grid(self, data: np.ndarray) -> Self:
        """A result in this scan's place. One axis more than a mask has is a leading axis of classes."""
        axes = self.grid_axes if data.ndim == len(self.grid_axes) else "C" + self.grid_axes
        return replace(self, data=data, axes=axes, rgb=False, channel_names=())
