"""One-key corrections of a mask: the pixels that join a gap, keep it open, cut a tube or make up a piece.

Each works on one plane or volume, looks only near its place, and gives indices as `np.nonzero` does.
"""

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.segmentation import flood

Indices = tuple[np.ndarray, ...]

_OFF_RIDGE_COST = 5
"""How much longer a way counts through the background than along a structure as bright as the mask's."""


class _Surroundings:
    """The box of a mask within `reach` of some points, in the spacing's unit."""

    def __init__(self, mask: np.ndarray, spacing: np.ndarray, points: np.ndarray, reach: float) -> None:
        pixels = np.atleast_2d(points).round().astype(int).clip(0, np.subtract(mask.shape, 1))
        margin = np.ceil(reach / spacing).astype(int)
        self.corner = (pixels.min(axis=0) - margin).clip(0)
        self.box = tuple(map(slice, self.corner, pixels.max(axis=0) + margin + 1))
        self.mask, self.pixels, self._spacing = mask[self.box], pixels - self.corner, spacing

    def near(self, pixels: np.ndarray, distance: float) -> np.ndarray:
        others = np.ones(self.mask.shape, bool)
        others[tuple(np.transpose(pixels))] = False
        return ndimage.distance_transform_edt(others, self._spacing) <= distance

    def indices(self, chosen: np.ndarray) -> Indices:
        return tuple((np.argwhere(chosen) + self.corner).T)


def joining(mask: np.ndarray, image: np.ndarray, spacing: np.ndarray, ends: np.ndarray, width: float) -> Indices:
    """A tube of that width between two ends, along the ridge of the (*shape, channels) image, bright or dark."""
    around = _Surroundings(mask, spacing, ends, np.linalg.norm(np.diff(ends, axis=0) * spacing) / 2 + width)
    values = ndimage.gaussian_filter(image[around.box].astype(np.float32), (*(0.8 * spacing.min() / spacing), 0))
    background = np.median(values.reshape(-1, values.shape[-1]), axis=0)
    contrast = values[around.mask].mean(axis=0) - background
    ridge = (values - background) @ contrast / max(contrast @ contrast, np.finfo(np.float32).tiny)
    paths = MCP_Geometric(1 + _OFF_RIDGE_COST * (1 - ridge.clip(0, 1)) ** 2, sampling=tuple(spacing))
    start, end = map(tuple, around.pixels)
    paths.find_costs([start], [end])
    return around.indices(around.near(paths.traceback(end), width / 2) & ~around.mask)


def keeping_open(mask: np.ndarray, spacing: np.ndarray, ends: np.ndarray, width: float) -> Indices:
    """The background along the straight way between two ends."""
    around = _Surroundings(mask, spacing, ends, width)
    return around.indices(around.near(line_between(*around.pixels), width / 2) & ~around.mask)


def cutting(mask: np.ndarray, spacing: np.ndarray, point: np.ndarray, reach: float) -> Indices:
    """The mask within a ball that is just wider than the tube at a point. Nothing if the point is off the mask."""
    around = _Surroundings(mask, spacing, point, reach)
    depth = ndimage.distance_transform_edt(np.pad(around.mask, 1), spacing)[(slice(1, -1),) * mask.ndim]
    here = depth[tuple(around.pixels[0])]
    # The point may lie at the tube's edge, so the ball is centred on the deepest pixel near it.
    centre = around.pixels[0]
    for _ in range(3 * bool(here)):
        near = around.near(centre[None], depth[tuple(centre)] + spacing.min() / 2)
        best = np.array(np.unravel_index(np.where(near, depth, 0).argmax(), depth.shape))
        centre = best if depth[tuple(best)] > depth[tuple(centre)] else centre
    radius = 1.5 * depth[tuple(centre)] + spacing.max()
    return around.indices(around.near(centre[None], radius) & around.mask & bool(here))


def piece_at(mask: np.ndarray, point: np.ndarray) -> Indices:
    """All pixels that hang together with the point and have its value."""
    return np.nonzero(flood(mask, tuple(point.round().astype(int))))


def line_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(pixels, axes)"""
    return np.linspace(start, end, int(np.abs(end - start).max()) + 2).round().astype(int)
