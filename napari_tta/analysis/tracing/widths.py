"""How wide a tube is across its centreline: in the mask, or in the image."""

import numpy as np
from scipy import ndimage

from napari_tta.analysis.tracing.paths import Paths, unit_vectors
from napari_tta.analysis.tracing.pixels import PixelSet
from napari_tta.analysis.tuning import DIAMETER_BY_SOFTNESS, PROFILE_POINTS

_SPOKES = 8
_PROFILE = np.linspace(-1, 1, 49)
_FLANK = 7


def sideways(tangents: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Unit vectors at right angles to the tangents, and in a volume also to the coarsest axis."""
    if len(spacing) == 2:
        return tangents[..., ::-1] * (1, -1)
    coarsest = np.eye(3)[spacing.argmax()]
    across = np.cross(tangents, coarsest)
    return unit_vectors(np.where(across.any(axis=-1, keepdims=True), across, np.roll(coarsest, 1)))


def way_out(
    mask: PixelSet, spacing: np.ndarray, starts: np.ndarray, headings: np.ndarray, depths: np.ndarray
) -> np.ndarray:
    """How far each ray runs within the mask, up to a few times the depth at its start."""
    steps = np.maximum(depths / 12, spacing.min() / 2)
    most = (4 * depths + spacing.max()) / steps
    moves = headings * steps[:, None] / spacing
    points, counts, going = starts / spacing + moves / 2, np.zeros(len(starts)), np.arange(len(starts))
    while len(going):
        inside = np.flatnonzero(mask.covers(points) & (counts[going] < most[going]))
        going, moves = going[inside], moves.take(inside, axis=0)
        points = points.take(inside, axis=0) + moves
        counts[going] += 1
    return counts * steps


def mask_sections(
    mask: PixelSet, spacing: np.ndarray, paths: Paths, depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mask's diameter across each point, and the way from the point to the middle of that section.

    In a volume, the diameter is that of a disc as large as the section.
    """
    across = sideways(paths.tangents, spacing)
    if mask.ndim == 2:
        spokes = np.stack([across, -across])
    else:
        turns = np.arange(0.5, _SPOKES)[:, None, None] * 2 * np.pi / _SPOKES
        spokes = np.cos(turns) * across + np.sin(turns) * np.cross(paths.tangents, across)
    radii = np.stack([way_out(mask, spacing, paths.points, spoke, depths) for spoke in spokes])
    power = mask.ndim - 1
    return 2 * (radii**power).mean(axis=0) ** (1 / power), power * (radii[..., None] * spokes).mean(axis=0)


def image_diameters(
    channels: np.ndarray, spacing: np.ndarray, paths: Paths, widths: np.ndarray, is_clear: np.ndarray
) -> np.ndarray:
    """At each point, the width of the intensity profile at half its height, less the blur; NaN where there is no ridge.

    `channels` is (channels, *shape), of which the one is read that shows the tubes best, be they bright or dark.
    `widths` are the mask's, and say how far to look. Only the points that are clear of junctions are read.
    """
    diameters, read = np.full(len(widths), np.nan), np.flatnonzero(is_clear)
    if not len(read):
        return diameters
    # Each path's points fall into windows of about equal size.
    owners = paths.owners[read]
    counts = np.bincount(owners)[owners]
    nth = (np.arange(len(read)) - np.searchsorted(owners, owners)) * np.ceil(counts / PROFILE_POINTS) // counts
    is_first = (np.diff(owners, prepend=-1) != 0) | (np.diff(nth, prepend=-1) != 0)
    firsts, windows = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    sizes = np.bincount(windows)
    radii = np.add.reduceat(widths[read], firsts) / sizes / 2
    reaches = 3 * radii + 4 * spacing.min()
    middles, arms = paths.points[read], sideways(paths.tangents[read], spacing) * reaches[windows, None]

    def sampled(channel: np.ndarray, offset: float) -> np.ndarray:
        at = ((middles + offset * arms) / spacing).T
        return np.add.reduceat(ndimage.map_coordinates(channel, at, float, order=1, mode="nearest"), firsts) / sizes

    contrasts = [np.nansum(sizes * (2 * sampled(one, 0) - sampled(one, -1) - sampled(one, 1))) for one in channels]
    best = int(np.abs(contrasts).argmax())
    profiles = np.sign(contrasts[best]) * np.stack([sampled(channels[best], offset) for offset in _PROFILE], axis=1)
    is_core = np.abs(_PROFILE) <= ((radii + spacing.min() / 2) / reaches)[:, None]
    foot, half, top = (
        _edge(profiles, is_core, level) + _edge(profiles[:, ::-1], is_core, level) for level in (0.25, 0.5, 0.75)
    )
    softness = np.nan_to_num((foot - top) / np.where(half > 0, half, np.nan))
    diameters[read] = (half * reaches * np.interp(softness, *DIAMETER_BY_SOFTNESS[len(spacing)]))[windows]
    return np.where(diameters > 0, diameters, np.nan)


def _edge(profiles: np.ndarray, is_core: np.ndarray, level: float) -> np.ndarray:
    """Where each profile falls through the level towards its last sample, from −1 to 1.

    The search starts at the core's last bright sample, so that a light reflex along a vessel's middle is no edge.
    """
    rows, columns = np.arange(len(profiles)), np.arange(len(_PROFILE))
    floor, peak = np.median(profiles[:, -_FLANK:], axis=1), np.where(is_core, profiles, -np.inf).max(axis=1)
    above = profiles - (floor + level * (peak - floor))[:, None]
    start = np.where(is_core & (above > 0), columns, 0).max(axis=1)
    below = ((above <= 0) & (columns > start[:, None])).argmax(axis=1)
    high, low = above[rows, below - 1], above[rows, below]
    with np.errstate(invalid="ignore", divide="ignore"):
        edges = _PROFILE[below - 1] + (_PROFILE[1] - _PROFILE[0]) * high / (high - low)
    return np.where((peak > floor) & (high > 0) & (low <= 0), edges, np.nan)
