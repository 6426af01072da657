"""Which input pixels a convolution reads for each region of its output, as indices into flattened maps."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from napari_tta.methods.base import Extent
from napari_tta.methods.constants import device_constant


@dataclass(frozen=True)
class _Axis:
    padded: int
    """The length of the padded input."""
    kernel: int
    stride: int
    dilation: int
    regions: int
    extent: tuple[float, float]

    @cached_property
    def region_of(self) -> np.ndarray:
        """For each output position. Regions divide the whole image, of which this map may be a part."""
        length = (self.padded - self._reach) // self.stride + 1
        start, end = self.extent
        within_image = start + (end - start) * (np.arange(length) + 0.5) / length
        return (within_image * self.regions + 1e-9).astype(np.int64)  # Rounding must not move a tie.

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The regions that occur, and the starts and the common length of stretches that cover them."""
        present, starts, lengths = np.unique(self.region_of, return_index=True, return_counts=True)
        return present, np.minimum(starts, len(self.region_of) - lengths.max()), int(lengths.max())

    def cell_inputs(self) -> np.ndarray:
        """(position in the cell with its halo, cell)"""
        _, starts, length = self.cells
        return np.arange((length - 1) * self.stride + self._reach)[:, None] + starts * self.stride

    def tap_inputs(self) -> np.ndarray:
        """(output position, tap)"""
        return np.arange(len(self.region_of))[:, None] * self.stride + np.arange(self.kernel) * self.dilation

    @property
    def _reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1


class Regions:
    """Each index is built when first needed, and stays on the device."""

    def __init__(self, axes: list[_Axis], device: torch.device) -> None:
        self._axes, self._device = axes, device
        self.output_shape = tuple(len(axis.region_of) for axis in axes)
        self.count = math.prod(len(axis.cells[0]) for axis in axes)
        self.halo_shape = tuple(len(axis.cell_inputs()) for axis in axes)

    @cached_property
    def present(self) -> Tensor:
        return self._flat([axis.cells[0] for axis in self._axes], [axis.regions for axis in self._axes])

    @cached_property
    def of_each_output(self) -> Tensor:
        return self._flat([axis.region_of for axis in self._axes], [axis.regions for axis in self._axes])

    @cached_property
    def cell_inputs(self) -> Tensor:
        """In the order (position in the cell, cell), which is channels-last for a convolution grouped by cell."""
        return self._flat([axis.cell_inputs() for axis in self._axes], [axis.padded for axis in self._axes])

    @cached_property
    def tap_inputs(self) -> Tensor:
        """In the order (output position, tap)."""
        return self._flat([axis.tap_inputs() for axis in self._axes], [axis.padded for axis in self._axes])

    @cached_property
    def outputs_from_cells(self) -> Tensor:
        """Where each output position is among the cells' outputs."""
        cells = [np.searchsorted(axis.cells[0], axis.region_of) for axis in self._axes]
        offsets = [np.arange(len(cell)) - axis.cells[1][cell] for axis, cell in zip(self._axes, cells, strict=True)]
        cell = self._flat(cells, [len(axis.cells[0]) for axis in self._axes])
        return self._flat(offsets, [axis.cells[2] for axis in self._axes]) * self.count + cell

    def _flat(self, per_axis: list[np.ndarray], lengths: list[int]) -> Tensor:
        """All combinations of the axes' indices, ordered by every axis's first dimension and then by its second."""
        count, total = len(per_axis), np.zeros((), np.int64)
        for position, (indices, length) in enumerate(zip(per_axis, lengths, strict=True)):
            shape = np.ones((indices.ndim, count), int)
            shape[:, position] = indices.shape
            total = total * length + indices.reshape(shape.flatten())
        return torch.from_numpy(total.flatten()).to(self._device)


@device_constant
def regions_of(
    padded: tuple[int, ...],
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
    regions: int,
    extent: Extent,
    device: torch.device,
) -> Regions:
    per_axis = zip(padded, kernel, stride, dilation, [regions] * len(padded), extent, strict=True)
    return Regions([_Axis(*values) for values in per_axis], device)
