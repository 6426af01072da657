"""Which input pixels a convolution reads for each region of its output, as indices into flattened maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_tta.methods.constants import device_constant
from napari_tta.methods.topotta.selection import Selection
from napari_tta.models.runtime.torch_internals import padding_of
from napari_tta.preprocessing.grid import Extent

_BYTES_PER_PIXEL = 28  # Seven indices: the sources, and three for each of two selections.


@dataclass(frozen=True)
class _Axis:
    """One axis of a convolution, and how the routers' regions divide its output along it."""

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
    """The indices that cut one convolution's input into the routers' regions, and put its output together again.

    Each is built when first needed, and stays on the device.
    """

    def __init__(self, axes: list[_Axis], sources: np.ndarray, device: torch.device) -> None:
        """`sources` says which pixel of the input each one of the padded input is, or −1 for a zero."""
        self._axes, self._sources, self._device = axes, sources, device
        self.output_shape = tuple(len(axis.region_of) for axis in axes)
        self.count = math.prod(len(axis.cells[0]) for axis in axes)
        self.nbytes = _BYTES_PER_PIXEL * sources.size
        self.halo_shape = tuple(len(axis.cell_inputs()) for axis in axes)

    @cached_property
    def present(self) -> Tensor:
        return self._regions([axis.cells[0] for axis in self._axes])

    @cached_property
    def of_each_output(self) -> Tensor:
        return self._regions([axis.region_of for axis in self._axes])

    @cached_property
    def cell_inputs(self) -> Selection:
        """In the order (position in the cell, cell), which is channels-last for a convolution grouped by cell."""
        return self._inputs([axis.cell_inputs() for axis in self._axes])

    @cached_property
    def tap_inputs(self) -> Selection:
        """In the order (output position, tap)."""
        return self._inputs([axis.tap_inputs() for axis in self._axes])

    @cached_property
    def outputs_from_cells(self) -> Selection:
        """Where each output position is among the cells' outputs."""
        cells = [np.searchsorted(axis.cells[0], axis.region_of) for axis in self._axes]
        offsets = [np.arange(len(cell)) - axis.cells[1][cell] for axis, cell in zip(self._axes, cells, strict=True)]
        cell, sides = _flat(cells, [len(axis.cells[0]) for axis in self._axes]), [axis.cells[2] for axis in self._axes]
        return Selection(_flat(offsets, sides) * self.count + cell, math.prod(sides) * self.count, self._device)

    def _regions(self, per_axis: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(_flat(per_axis, [axis.regions for axis in self._axes])).to(self._device)

    def _inputs(self, per_axis: list[np.ndarray]) -> Selection:
        in_padded = _flat(per_axis, self._sources.shape)
        return Selection(self._sources.ravel()[in_padded], self._sources.max() + 1, self._device)


def _flat(per_axis: list[np.ndarray], lengths: Sequence[int]) -> np.ndarray:
    """All combinations of the axes' indices, ordered by every axis's first dimension and then by its second."""
    count, total = len(per_axis), np.zeros((), np.int32)
    for position, (indices, length) in enumerate(zip(per_axis, lengths, strict=True)):
        shape = np.ones((indices.ndim, count), int)
        shape[:, position] = indices.shape
        total = total * length + indices.reshape(shape.flatten()).astype(np.int32)
    return total.flatten()


def regions_of(conv: Any, shape: tuple[int, ...], regions: int, extent: Extent, device: torch.device) -> Regions:
    padding = padding_of(conv)
    geometry = zip(conv.kernel_size, conv.stride, conv.dilation, [regions] * len(shape), extent, strict=True)
    return _regions_of(shape, padding, conv.padding_mode, tuple(geometry), device)


@device_constant
def _regions_of(
    shape: tuple[int, ...], padding: tuple[int, ...], mode: str, geometry: tuple[tuple, ...], device: torch.device
) -> Regions:
    numbers = torch.arange(1, math.prod(shape) + 1, dtype=torch.int32).view(1, *shape)
    sources = functional.pad(numbers, padding, mode="constant" if mode == "zeros" else mode)[0].numpy() - 1
    return Regions([_Axis(padded, *own) for padded, own in zip(sources.shape, geometry, strict=True)], sources, device)
