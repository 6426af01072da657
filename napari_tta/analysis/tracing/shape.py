"""Whether a class is made of tubes, so that centrelines describe it, or is a lump or a sheet, as organs are."""

import numpy as np

from napari_tta.analysis.tracing.centrelines import Centrelines
from napari_tta.analysis.tracing.pixels import PixelSet
from napari_tta.analysis.tuning import COMPACT_FILL, LUMP_WIDTHS, TUBE_MISFIT, TUBE_SHARE, TUBE_WIDTHS

_SAMPLE = 20_000


def is_lump(pixels: PixelSet, spacing: np.ndarray) -> bool:
    """Whether it is hardly longer than its section is wide. That finds the plain cases without thinning."""
    if not len(pixels.keys):
        return False
    section = np.sort(pixels.mean_runs() * spacing)[:-1]
    return bool(len(pixels.keys) * spacing.prod() / section.prod() <= LUMP_WIDTHS * section.max())


def is_tubular(mask: PixelSet, spacing: np.ndarray, lines: Centrelines) -> bool:
    """An empty mask is, so that it has a length of 0."""
    if not len(lines.nodes):
        return not len(mask.keys)
    paths = lines.paths
    lengths = np.bincount(lines.pieces, paths.lengths)
    widths = np.bincount(lines.pieces, paths.totals(paths.steps * lines.widths))
    firsts = paths.ends[np.unique(lines.pieces, return_index=True)[1], 0]
    sizes = mask.piece_sizes((lines.pixels[firsts] + 1) @ mask.strides)
    if sizes[lengths**2 >= TUBE_WIDTHS * widths].sum() < TUBE_SHARE * len(mask.keys):
        return False
    if mask.ndim == 2 or not _is_compact(mask):
        return True
    # A sheet or a ragged lump thins to lines too, but tubes along those do not add up to its volume.
    in_tubes = (paths.steps * lines.widths**2).sum() * np.pi / 4
    return bool(abs(in_tubes / (len(mask.keys) * spacing.prod()) - 1) <= TUBE_MISFIT)


def _is_compact(mask: PixelSet) -> bool:
    """Whether it fills much of its own ellipsoid, clear of the volume's sides. A dense bed of vessels reaches those."""
    points = mask.coordinates(mask.keys[:: len(mask.keys) // _SAMPLE + 1])
    at_sides = (points.min(axis=0) == 0) | (points.max(axis=0) == np.array(mask.shape) - 1)
    ellipsoid = 4 / 3 * np.pi * np.sqrt(np.linalg.det(5 * (np.cov(points.T) + np.eye(3) / 12)))
    return not np.delete(at_sides, np.argmin(mask.shape)).any() and len(mask.keys) >= COMPACT_FILL * ellipsoid
