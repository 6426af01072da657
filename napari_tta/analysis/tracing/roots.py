"""Where a tree begins: at a soma, or at a point that the user chose."""

import numpy as np

from napari_tta.analysis.tracing.graph import SkeletonGraph
from napari_tta.analysis.tuning import SOMA_PIXELS, SOMA_RADII, SOMA_SHARE

_SOMA_RIM = 1.25
"""In radii of its inscribed ball: a soma is never quite round."""


def plant_roots(graph: SkeletonGraph, chosen: np.ndarray | None) -> dict[int, float]:
    """Make a node of each root, and return them with their somas' radii: 0 for a root that is no soma.

    `chosen` is (roots, axes) in the spacing's unit; with None, the somas are the roots. A piece has at most one.
    """
    pixels = np.unique([pixel for edge in graph.edges for pixel in edge.path]).astype(int)
    if not len(pixels):
        return {}
    somas = _somas(graph, pixels)
    starts = somas if chosen is None else [_snapped(graph, point, somas, pixels) for point in chosen]
    roots: dict[int, float] = {}
    for pixel in starts:
        if graph.pieces[pixel] in graph.pieces[list(roots)]:
            continue
        depth = float(graph.depths[pixel])
        if pixel in somas:
            graph.gather(node := graph.node_near(pixel, 0), _SOMA_RIM * depth)
            roots[node] = depth
        else:
            roots[graph.node_near(pixel, 2 * depth + graph.spacing.max())] = 0
    return roots


def _snapped(graph: SkeletonGraph, point: np.ndarray, somas: list[int], pixels: np.ndarray) -> int:
    for soma in somas:
        if np.linalg.norm(graph.points[soma] - point) <= _SOMA_RIM * graph.depths[soma]:
            return soma
    return int(pixels[np.linalg.norm(graph.points[pixels] - point, axis=1).argmin()])


def _somas(graph: SkeletonGraph, pixels: np.ndarray) -> list[int]:
    """The deepest pixel of each piece that swells there far beyond all that leaves the swelling."""
    depths, somas = graph.depths[pixels], []
    least = max(SOMA_SHARE * depths.max(), SOMA_PIXELS * graph.spacing.min(), SOMA_RADII * np.median(depths))
    for piece in np.unique(graph.pieces[pixels[depths >= least]]):
        own = pixels[graph.pieces[pixels] == piece]
        deepest = int(own[graph.depths[own].argmax()])
        away = np.linalg.norm(graph.points[own] - graph.points[deepest], axis=1) / graph.depths[deepest]
        leaving = graph.depths[own[away > 2]]
        if len(leaving) and SOMA_RADII * leaving.max() <= graph.depths[deepest]:
            somas.append(deepest)
    return sorted(somas, key=lambda soma: -graph.depths[soma])
