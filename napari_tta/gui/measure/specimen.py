"""What is measured, taken from the viewer for work on another thread."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from napari_tta.analysis.tracing.measuring import trace
from napari_tta.analysis.tracing.result import Tracing
from napari_tta.io.scan import Scan


@dataclass(frozen=True, eq=False)
class Specimen:
    """A mask with the image under it, and the region and the root that the user has chosen."""

    mask: Scan
    image: Any
    region: np.ndarray | None
    root: tuple[float, ...] | None
    """In the mask's coordinates. Without one, somas are looked for."""

    def copied(self) -> Self:
        """With a mask of its own, since the user may paint on the layer's."""
        return replace(self, mask=replace(self.mask, data=np.array(self.mask.data)))

    def is_like(self, other: "Specimen") -> bool:
        pairs = (self.mask.data, other.mask.data), (self.region, other.region), (self.root, other.root)
        return all(np.array_equal(np.asarray(one), np.asarray(two)) for one, two in pairs)

    def trace(self, mask: np.ndarray | None = None, labels: list[int] | None = None) -> Tracing:
        """Of this mask, or of another in its place."""
        scan = self.mask if mask is None else self.mask.on_grid(mask)
        return trace(scan, image=self.image, root=self.root or "soma", region=self.region, labels=labels)
