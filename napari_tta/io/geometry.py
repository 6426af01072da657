"""Where an image's pixels lie in the world."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

# ITK-SNAP and 3D Slicer count towards left, posterior and superior; NIfTI counts towards right and anterior.
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])
_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Geometry:
    """Spacing, origin, direction and unit, as every format reads and writes them.

    The pixel at the index (x, y, z) lies at `direction @ (origin + spacing * index)`. An axis that the file does not
    calibrate is absent from `spacing` and `origin`.
    """

    spacing: Mapping[str, float] = field(default_factory=dict)
    """The distance between pixels, by axis letter."""
    origin: Mapping[str, float] = field(default_factory=dict)
    """The first pixel's position along each of the image's own axes."""
    direction: np.ndarray | None = None
    """(3, 3): its columns are X, Y and Z in the patient's left, posterior and superior. None for a microscope's."""
    unit: str | None = None
    """Of length. Time is in seconds."""
    file_header: Any = None
    """The source file's own header. Only its format's writer reads it, to keep whatever else it holds."""

    @classmethod
    def from_affine(cls, affine: np.ndarray, spacing: Mapping[str, float], unit: str | None, header: Any) -> Self:
        """From a (4, 4) matrix that takes (x, y, z) indices to right, anterior and superior."""
        direction = _LPS_TO_RAS @ affine[:3, :3] / _xyz(spacing, 1)
        origin = np.linalg.pinv(direction) @ _LPS_TO_RAS @ affine[:3, 3]
        return cls(spacing, dict(zip("XYZ", origin.tolist(), strict=True)), direction, unit, header)

    @property
    def is_oriented(self) -> bool:
        """Whether X, Y and Z have a known direction in a patient, and so cannot be renamed."""
        return self.direction is not None

    @property
    def affine(self) -> np.ndarray:
        """(4, 4), from (x, y, z) indices to right, anterior and superior."""
        axes, affine = _LPS_TO_RAS if self.direction is None else _LPS_TO_RAS @ self.direction, np.eye(4)
        affine[:3, :3], affine[:3, 3] = axes * _xyz(self.spacing, 1), axes @ _xyz(self.origin, 0)
        return affine

    def step(self, axis: str) -> float:
        """The spacing along Z, Y or X. Pixels are taken for cubes where the file does not say."""
        return self.spacing.get(axis, self.spacing.get("X", 1.0))

    def coincides_with(self, other: "Geometry") -> bool:
        return bool(np.allclose(self.affine, other.affine, rtol=_TOLERANCE / 10, atol=_TOLERANCE))

    def starting_at(self, corner: Mapping[str, int]) -> Self:
        """The geometry of a crop whose first pixel has these indices."""
        moved = {axis: self.origin.get(axis, 0) + start * self.spacing.get(axis, 1) for axis, start in corner.items()}
        return replace(self, origin={**self.origin, **moved})

    def renamed(self, letters: Mapping[str, str]) -> Self:
        """With each axis under its new letter. Axes that are not mentioned are dropped, unless they are oriented."""
        letters = {axis: axis for axis in "XYZ" if self.is_oriented} | dict(letters)
        spacing, origin = (
            {letters[axis]: value for axis, value in values.items() if axis in letters}
            for values in (self.spacing, self.origin)
        )
        return replace(self, spacing=spacing, origin=origin)

    def with_spacing(self, spacing: Mapping[str, float]) -> Self:
        """With the spacing that a user states. An oriented image keeps its affine, so its mask still covers it."""
        if self.direction is None:
            return replace(self, spacing=spacing)
        return self.from_affine(self.affine, spacing, self.unit, self.file_header)


def _xyz(values: Mapping[str, float], default: float) -> np.ndarray:
    return np.array([values.get(axis, default) for axis in "XYZ"], float)
