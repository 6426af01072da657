"""Resize arrays whose outer edges stay in place."""

import numpy as np
import torch
from scipy import sparse
from skimage.transform import resize
from torch import Tensor
from torch.nn import functional


def interpolate(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Resize a batch of maps linearly."""
    if maps.shape[2:] == shape:
        return maps
    return functional.interpolate(maps, size=shape, mode="bilinear" if len(shape) == 2 else "trilinear")


def area_resize(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a batch of float32 maps: by area where they shrink, and linearly where they grow."""
    for axis, length in enumerate(shape, start=2):
        if length < values.shape[axis]:
            rows = np.moveaxis(values, axis, 0)
            shrunk = _shares(len(rows), length) @ rows.reshape(len(rows), -1)
            values = np.moveaxis(shrunk.reshape(length, *rows.shape[1:]), 0, axis)
    return interpolate(torch.from_numpy(values), shape).numpy()


def _shares(old: int, new: int) -> sparse.csr_array:
    """How much of each new pixel each old one covers. torch's "area" mode counts partly covered pixels in full."""
    edges = np.union1d(np.arange(old + 1) * new, np.arange(new + 1) * old)
    starts = edges[:-1]
    return sparse.csr_array(((np.diff(edges) / old).astype(np.float32), (starts // old, starts // new)))


def spline_resize(values: np.ndarray, shape: tuple[int, ...], thick_axis: int | None) -> np.ndarray:
    """nnU-Net's way: cubic, but nearest along the axis of thick slices, counted among the spatial ones."""
    if values.shape[2:] == shape:
        return values
    if thick_axis is None:
        return np.array([[_cubic(channel, shape) for channel in sample] for sample in values])
    plane = tuple(length for axis, length in enumerate(shape) if axis != thick_axis)
    slices = np.moveaxis(values, thick_axis + 2, 2)
    resized = np.array([[[_cubic(one, plane) for one in channel] for channel in sample] for sample in slices])
    return nearest_along(torch.from_numpy(np.moveaxis(resized, 2, thick_axis + 2)), thick_axis, shape).numpy()


def nearest_along(maps: Tensor, axis: int, shape: tuple[int, ...]) -> Tensor:
    old, new = maps.shape[axis + 2], shape[axis]
    return maps.index_select(axis + 2, (2 * torch.arange(new) + 1) * old // (2 * new))


def _cubic(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return resize(values, shape, order=3, mode="edge", anti_aliasing=False)
