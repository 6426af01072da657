"""A mask as the planes or volumes in which topology and distances make sense: one for each time point."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_tta.analysis.topology import betti_numbers, count_components
from napari_tta.io.scan import Scan


@dataclass(frozen=True, eq=False)
class MaskSeries:
    """The time points of a mask, or of any other map on an image's grid."""

    masks: np.ndarray
    """(time points, *shape), where the shape has two or three axes."""
    spacing: tuple[float, ...]
    unit: str | None
    axes: str = ""
    """The letters of the shape's axes, where they are an image's own."""

    @classmethod
    def of(cls, scan: Scan) -> Self:
        """A volume that is one pixel thick is a plane."""
        flat = next((axis for axis in "ZYX" if scan.sizes.get(axis, 1) == 1), "")
        axes = "".join(axis for axis in "ZYX" if axis != flat)
        masks = scan.expanded("T" + flat + axes)
        return cls(masks[:, 0] if flat else masks, tuple(map(scan.geometry.step, axes)), scan.geometry.unit, axes)

    def components(self, background: int) -> int:
        """Connected pieces of all classes together, added up over the time points."""
        return sum(count_components(mask != background) for mask in self.masks)

    def loops(self, background: int) -> int:
        """Loops of all classes together, added up over the time points."""
        return sum(betti_numbers(mask != background)[1] for mask in self.masks)
