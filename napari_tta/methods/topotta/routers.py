"""Stage 1's topological meta difference convolutions, each folded into one convolution.

Every difference term is linear in the layer's taps. So within a region the whole layer is the plain convolution
with the kernel w − Dw, where the matrix D is the sum of the routers times fixed matrices.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from napari_tta.methods.constants import device_constant
from napari_tta.methods.topotta.regions import Regions, regions_of
from napari_tta.models.runtime.hardware import for_kernels
from napari_tta.models.runtime.network import Network, Overrides
from napari_tta.preprocessing.grid import Extent


def router_counts(network: Network, regions: int) -> list[int]:
    """For each convolution of the encoder: one router for each region and neighbour."""
    layers: list[Any] = [network.layer(name) for name in network.anatomy.encoder_convolutions]
    return [regions**network.card.dimensions * (math.prod(layer.kernel_size) - 1) for layer in layers]


@dataclass(frozen=True)
class RoutedEncoder:
    """A rewiring that replaces the encoder's 3×3 convolutions by difference convolutions with these routers."""

    title: ClassVar[str] = "the routers, which belong to one image"

    network: Network
    regions: int
    routers: Tensor
    """Those of all layers, one after another."""

    def __call__(self, extents: tuple[Extent, ...]) -> Overrides:
        names, counts = self.network.anatomy.encoder_convolutions, router_counts(self.network, self.regions)
        by_layer = zip(names, self.routers.split(counts), strict=True)
        return {name: partial(_replacement, own, self.regions, extents) for name, own in by_layer}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RoutedEncoder) and self.routers is other.routers

    def __hash__(self) -> int:
        return id(self.routers)


def _replacement(
    routers: Tensor, regions: int, extents: tuple[Extent, ...], conv: Any, forward: Callable, features: Tensor
) -> Tensor:
    if len(set(extents)) == 1:
        return routed_convolution(conv, features, routers, regions, extents[0])
    tiles = zip(features.chunk(len(extents)), extents, strict=True)
    return torch.cat([routed_convolution(conv, tile, routers, regions, extent) for tile, extent in tiles])


def routed_convolution(conv: Any, features: Tensor, routers: Tensor, regions: int, extent: Extent) -> Tensor:
    """`routers` are ordered by region and then by direction b, both row by row."""
    device = features.device
    if torch.is_autocast_enabled(device.type):
        features = features.to(torch.get_autocast_dtype(device.type))
    layout = regions_of(conv, features.shape[2:], regions, extent, device)
    pixels = features.movedim(1, -1).flatten(1, -2)
    terms = _difference_terms(conv.kernel_size, device, routers.dtype)
    differences = torch.einsum("rb,bij->rij", routers.view(-1, len(terms)), terms)
    # D can act on the kernel or on the pixels under it. Deep layers have fewer pixels than kernels.
    few_pixels = len(features) * math.prod(layout.output_shape) < layout.count * conv.out_channels
    output = (_fold_into_pixels if few_pixels else _fold_into_kernels)(conv, pixels, differences, layout)
    return output.unflatten(1, layout.output_shape).movedim(-1, 1)


def _fold_into_kernels(conv: Any, pixels: Tensor, differences: Tensor, layout: Regions) -> Tensor:
    """One convolution, grouped by region."""
    taps = conv.weight.flatten(2)
    kernels = taps.mT - torch.einsum("rij,ocj->roic", differences.index_select(0, layout.present), taps)
    kernels = kernels.to(pixels.dtype, memory_format=torch.contiguous_format).flatten(0, 1)
    cells = layout.cell_inputs.of(pixels)
    with layout.cell_inputs.not_kept(cells, pixels):
        output = (functional.conv2d if len(conv.stride) == 2 else functional.conv3d)(
            for_kernels(cells.view(len(pixels), *layout.halo_shape, -1).movedim(-1, 1)),
            for_kernels(kernels.unflatten(1, conv.kernel_size).movedim(-1, 1)),
            None if conv.bias is None else conv.bias.repeat(layout.count),
            stride=conv.stride,
            dilation=conv.dilation,
            groups=layout.count * conv.groups,
        )
    return layout.outputs_from_cells.of(for_kernels(output).movedim(1, -1).reshape(len(pixels), -1, conv.out_channels))


def _fold_into_pixels(conv: Any, pixels: Tensor, differences: Tensor, layout: Regions) -> Tensor:
    """One matrix product with the layer's own kernel."""
    under_taps = layout.tap_inputs.of(pixels).unflatten(1, (-1, differences.shape[1]))
    folded = under_taps - differences.index_select(0, layout.of_each_output).mT @ under_taps
    kernel = conv.weight.flatten(2).mT.unflatten(0, (conv.groups, -1))
    output = torch.einsum("bpjgc,gojc->bpgo", folded.unflatten(3, (conv.groups, -1)), kernel).flatten(2)
    return output if conv.bias is None else output + conv.bias.to(output.dtype)


@device_constant
def _difference_terms(kernel_size: tuple[int, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    """For each direction b, the matrix that takes the taps w to the kernel of the difference term C_b (Eq. 11, 12)."""
    # torch's first tap reads x(r − 1), which the paper calls the offset +1.
    offsets = torch.tensor(list(itertools.product(*([1, 0, -1] if size == 3 else [0] for size in kernel_size))))
    centre = len(offsets) // 2
    terms = torch.zeros(len(offsets), len(offsets), len(offsets), dtype=dtype)
    for tap, direction in enumerate(offsets):
        beside = ((offsets - direction).abs().sum(dim=1) <= 1) & offsets.any(dim=1)
        terms[tap, tap], terms[tap, centre] = beside, ~beside
    return terms[offsets.any(dim=1)].flip(0).to(device)
