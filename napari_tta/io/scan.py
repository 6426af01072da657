"""An array that knows its axes and its place in the world."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

UNKNOWN_AXIS = "?"


@dataclass(frozen=True, eq=False)
class Scan:
    data: np.ndarray
    """Or anything that can be sliced like one, such as a dask or zarr array, until it is cropped."""
    axes: str
    """A letter of TZYXC for each axis, or "?" where the file does not say."""
    spacing: Mapping[str, float] = field(default_factory=dict)
    origin: Mapping[str, float] = field(default_factory=dict)
    unit: str | None = None
    """Of spacing and origin along Z, Y and X. Time is in seconds."""
    header: Any = None
    """The header of a NIfTI source, which holds its true affine."""
    path: Path | None = None
    rgb: bool = False
    """Whether the channels are the colours of a picture, perhaps with alpha."""

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.axes, self.data.shape, strict=True))

    @property
    def grid_axes(self) -> str:
        """The axes of a mask of this scan."""
        return self.axes.replace("C", "")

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
        origin = {axis: self.origin.get(axis, 0) + part.start * self.spacing.get(axis, 1) for axis, part in box.items()}
        header = self.header
        if header is not None and box:
            header, shift = header.copy(), np.eye(4)
            shift[:3, 3] = [box[axis].start if axis in box else 0 for axis in "XYZ"]
            header.set_data_shape([data.shape[self.axes.index(axis)] for axis in "XYZTC" if axis in self.axes])
            header.set_qform(self.header.get_qform() @ shift, int(self.header["qform_code"]))
            header.set_sform(self.header.get_sform() @ shift, int(self.header["sform_code"]))
        return replace(self, data=data, origin={**self.origin, **origin}, header=header)

    def on_grid(self, data: np.ndarray) -> Self:
        """A result in this scan's place. One axis more than a mask has is a leading axis of classes."""
        axes = self.grid_axes if data.ndim == len(self.grid_axes) else "C" + self.grid_axes
        return replace(self, data=data, axes=axes, rgb=False)
