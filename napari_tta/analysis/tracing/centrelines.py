"""A skeleton's graph as smooth centrelines with widths, which end where their tubes do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_tta.analysis.tracing.graph import SkeletonGraph
from napari_tta.analysis.tracing.paths import Paths, unit_vectors
from napari_tta.analysis.tracing.pixels import counting
from napari_tta.analysis.tracing.widths import mask_sections, sideways, way_out
from napari_tta.analysis.tuning import (
    FLAT_END_DROP,
    FLAT_END_PIXELS,
    FORK_RADII,
    JUNCTION_RADII,
    LEAVING_SLOPE,
    MOST_ANISOTROPY,
    SMOOTHING_PIXELS,
    STEPS_PER_RADIUS,
)

_FORK_STIFFNESS = 0.02
"""Holds a branch point in place where its branches are all but parallel."""
_SHOULDER = 0.75
"""How far from an end's middle its shoulders are probed, in radii."""


@dataclass(frozen=True, eq=False)
class Centrelines:
    """The branches of a mask and the nodes at which they meet or end. All lengths are in the spacing's unit."""

    paths: Paths
    """One for each branch."""
    pixels: np.ndarray
    """(points, axes): the array index of the skeleton's pixel beside each point."""
    widths: np.ndarray
    """(points,): the mask's diameter. Inside a junction, the branch's mean."""
    is_clear: np.ndarray
    """(points,): whether the point lies away from junctions, where a width is the branch's own."""
    nodes: np.ndarray
    """(branches, 2): the node at each end."""
    headings: np.ndarray
    """(branches, 2, axes): the unit vector in which each end points."""
    is_tip: np.ndarray
    """(branches, 2): whether the end is free, and neither a root nor cut off by the edge of the field."""
    pieces: np.ndarray
    """(branches,): the connected piece, numbered from 0."""
    node_points: np.ndarray
    """(nodes, axes)"""
    roots: dict[int, float]
    """The nodes that are roots, with their somas' radii: 0 for a root that is no soma."""

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.nodes.ravel(), minlength=len(self.node_points))

    @cached_property
    def branch_points(self) -> np.ndarray:
        """The nodes at which three or more branches meet, other than somas."""
        return np.setdiff1d(np.flatnonzero(self.degrees > 2), [node for node, soma in self.roots.items() if soma])

    @property
    def loops(self) -> int:
        return len(self.nodes) - int(np.count_nonzero(self.degrees)) + len(np.unique(self.pieces))


def centrelines_of(graph: SkeletonGraph, roots: dict[int, float], field: np.ndarray | None = None) -> Centrelines:
    """`field` is true where the mask was looked at, if that is not everywhere."""
    spacing = graph.spacing
    step = max(spacing.min(), spacing.max() / MOST_ANISOTROPY)
    pixels = np.array([pixel for edge in graph.edges for pixel in edge.path], int)
    rough = Paths(graph.points[pixels], counting(np.array([len(edge.path) for edge in graph.edges], int))[0])
    end_pixels = pixels[rough.ends]
    node_pixels, nodes = np.unique(end_pixels, return_inverse=True)
    degrees = np.bincount(nodes.ravel())[nodes]
    somas = np.array([roots.get(pixel, 0) for pixel in node_pixels.tolist()])[nodes]
    is_free, is_junction = (degrees == 1) & (somas == 0), (degrees > 2) & (somas == 0)
    hubs = np.where(is_junction, graph.depths[end_pixels], 0)

    # A skeleton bends where it enters a junction, and veers towards a corner where it ends.
    mean_depths = rough.means(graph.depths[pixels])
    veering = np.minimum(2 * mean_depths - step, rough.lengths / 4)[:, None] * is_free
    moves, overtaken = _to_forks(graph, rough, nodes, hubs)
    kept = _trimmed(rough, hubs + overtaken + veering + somas, is_held=~is_free & (somas == 0))
    node_points, points = graph.points[node_pixels] + moves, rough.points.copy()
    points[rough.ends] = node_points[nodes]
    steps = np.maximum(mean_depths / STEPS_PER_RADIUS, step)
    even, beside = Paths(points[kept], rough.owners[kept]).resampled(steps)
    sigmas = SMOOTHING_PIXELS * np.maximum(spacing / step, 1)
    paths, depths = even.smoothed(sigmas), graph.depths[pixels[kept][beside]]

    is_clear = (paths.from_ends >= (JUNCTION_RADII * hubs + somas / 2)[paths.owners]).all(axis=1)
    widths, to_middle = mask_sections(graph.mask, spacing, paths, depths)
    is_clear &= widths > 0
    # A ray that ran down a spur or a neighbour says nothing of the middle.
    is_centred = is_clear & (np.linalg.norm(to_middle, axis=1) <= np.maximum(depths / 2, spacing.max() / 2))
    paths = Paths(paths.points + to_middle * is_centred[:, None], paths.owners).smoothed(sigmas)
    means = paths.means(np.where(is_clear, widths, np.nan))
    # A branch that is all junction is no wider than its narrowest place.
    narrowest = 2 * np.array([one.min() for one in paths.split(depths)])
    widths = np.where(is_clear, widths, np.where(np.isnan(means), narrowest, means)[paths.owners])

    radii = np.mean([widths[paths.inward(np.full(nodes.shape, count))] for count in range(6)], axis=0) / 2
    points, is_cut = paths.points.copy(), np.zeros(nodes.shape, bool)
    headings = unit_vectors(
        points[paths.ends] - points[paths.inward((3 * radii + 2 * spacing.max()) / steps[:, None] + 2)]
    )
    free = paths.ends[is_free]
    # A ray may leave a thin or bent tube by its side, but the tube reaches at least as far as its skeleton.
    least = ((graph.points[end_pixels] - points[paths.ends]) * headings).sum(axis=-1) + graph.depths[end_pixels]
    points[free], is_cut[is_free] = _tube_ends(
        graph, points[free], headings[is_free], radii[is_free], least[is_free], field
    )
    # A tube that leaves at a slant ends in a wedge, which touches the edge with its side.
    past_surface = (
        np.sign(headings) * (np.abs(headings) >= LEAVING_SLOPE) * (graph.depths[end_pixels, None] + 0.9 * spacing)
    )
    is_cut |= _is_outside(graph.points[end_pixels] + past_surface, spacing, graph.mask.shape, field)

    points = points.clip(-spacing / 2, (np.array(graph.mask.shape) - 0.5) * spacing)
    node_points[nodes[is_free]] = points[free]
    return Centrelines(
        Paths(points, paths.owners),
        graph.skeleton.coordinates(graph.skeleton.keys[pixels[kept][beside]]),
        widths,
        is_clear,
        nodes,
        headings,
        is_free & ~is_cut & ~np.isin(end_pixels, list(roots)),
        np.unique(graph.pieces[end_pixels[:, 0]], return_inverse=True)[1],
        node_points,
        {int(np.searchsorted(node_pixels, pixel)): soma for pixel, soma in roots.items() if pixel in node_pixels},
    )


def _to_forks(graph: SkeletonGraph, paths: Paths, nodes: np.ndarray, hubs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The move of each node to where its branches' axes meet, and how much of each branch's end it passes.

    A skeleton forks only where two tubes come apart, which at a sharp angle is well past the true branch point.
    """
    pixel, identity = graph.spacing.min(), np.eye(len(graph.spacing))
    radii = hubs + pixel
    near, far = (paths.points[paths.inward(count * radii / pixel)] for count in (1, 5))
    axes, starts = unit_vectors(far - near), paths.points[paths.ends]
    across = (identity - axes[..., None] * axes[..., None, :]) * (far != near).any(axis=-1)[..., None, None]
    count = nodes.max(initial=-1) + 1
    stiffness, pull = np.tile(_FORK_STIFFNESS * identity, (count, 1, 1)), np.zeros((count, len(identity), 1))
    np.add.at(stiffness, nodes, across)
    np.add.at(pull, nodes, across @ (near - starts)[..., None])
    moves, most = np.linalg.solve(stiffness, pull)[..., 0], np.full(count, np.inf)
    np.minimum.at(most, nodes, np.minimum(FORK_RADII * radii, paths.lengths[:, None] / 2) * (hubs > 0))
    moves = unit_vectors(moves) * np.minimum(np.linalg.norm(moves, axis=1), most)[:, None]
    moves[nodes[~graph.mask.covers((starts + moves[nodes]) / graph.spacing)]] = 0
    return moves, (moves[nodes] * axes).sum(axis=-1).clip(0)


def _trimmed(paths: Paths, lengths: np.ndarray, is_held: np.ndarray) -> np.ndarray:
    """Which points stay when each end loses so much. A held end keeps its last point, and a path at least two."""
    kept = (paths.from_ends >= lengths[paths.owners]).all(axis=1)
    kept[paths.ends[is_held]] = True
    kept[paths.ends[paths.totals(kept) < 2]] = True
    return kept


def _tube_ends(
    graph: SkeletonGraph,
    points: np.ndarray,
    headings: np.ndarray,
    radii: np.ndarray,
    least: np.ndarray,
    field: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Where the tubes end, and whether the field's edge cuts them off.

    A round end lies at the centre of its cap. A flat one, and one that is cut off, lies at the surface.
    """
    mask, spacing = graph.mask, graph.spacing
    ahead = np.maximum(way_out(mask, spacing, points, headings, radii), least)
    aside = _SHOULDER * radii[:, None] * sideways(headings, spacing)
    shoulders = sum(way_out(mask, spacing, points + side * aside, headings, radii) for side in (1, -1)) / 2
    pixel = np.linalg.norm(headings * spacing, axis=1)
    is_flat = (ahead - shoulders < FLAT_END_DROP * radii) & (radii >= FLAT_END_PIXELS * spacing.max() + np.ptp(spacing))
    is_cut = _is_outside(points + (ahead + pixel / 2)[:, None] * headings, spacing, mask.shape, field)
    further = (ahead - np.where(is_flat | is_cut, 0, radii)).clip(0)
    return points + further[:, None] * headings, is_cut


def _is_outside(
    points: np.ndarray, spacing: np.ndarray, shape: tuple[int, ...], field: np.ndarray | None
) -> np.ndarray:
    indices = np.rint(points / spacing).astype(int)
    within = indices.clip(0, np.array(shape) - 1)
    is_outside = (indices != within).any(axis=-1)
    return is_outside if field is None else is_outside | ~field[tuple(np.moveaxis(within, -1, 0))]
