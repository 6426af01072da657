"""A skeleton as a graph of branches, cleared of what only a rough edge or a pinhole made."""

import heapq
import itertools
import math
from dataclasses import dataclass

import numpy as np

from napari_tta.analysis.tracing.pixels import PixelSet, components
from napari_tta.analysis.tracing.thinning import skeleton_of
from napari_tta.analysis.tuning import CROSSING_REACH, CROSSING_SWELLING, LOOP_WIDTHS, SPUR_WIDTHS


@dataclass(eq=False)
class Edge:
    """A stretch of skeleton between two nodes."""

    path: list[int]
    """The numbers of its pixels, of which the first and the last are nodes."""
    length: float
    depth: float
    """The mean distance from its pixels to the surface."""

    def path_from(self, node: int) -> list[int]:
        return self.path if self.path[0] == node else self.path[::-1]

    def beyond(self, node: int) -> int:
        return self.path[-1] if self.path[0] == node else self.path[0]


class SkeletonGraph:
    """The skeleton of a mask, as edges between nodes. A node is the number of one of the skeleton's pixels.

    `points` is (pixels, axes) and `depths` (pixels,), both in the spacing's unit. `edges_at` lists each node's
    edges, a ring twice.
    """

    def __init__(self, pixels: PixelSet, spacing: np.ndarray) -> None:
        self.mask, self.spacing = pixels.without_pinholes(), spacing
        self.skeleton = skeleton_of(self.mask, spacing)
        self.points = self.skeleton.coordinates(self.skeleton.keys) * spacing
        self.depths = self.mask.depths(self.skeleton.keys, spacing)
        self._points: list[tuple[float, ...]] = list(zip(*self.points.T.tolist(), strict=True))
        self._depths: list[float] = self.depths.tolist()
        first, second = _touching(self.skeleton)
        self.pieces = components(len(self.points), first, second)
        self.edges_at: dict[int, list[Edge]] = {}
        self.edges: dict[Edge, None] = {}
        self._spreads: dict[int, float] = {}
        self._walk(first, second)
        self._tidy()

    def node_near(self, pixel: int, reach: float) -> int:
        """The node within `reach` along the edge that holds the pixel; or else a new one there."""
        edge = next((edge for edge in self.edges if pixel in edge.path), None)
        if edge is None:
            return pixel
        at = edge.path.index(pixel)
        halves = [self._edge(edge.path[at::-1]), self._edge(edge.path[at:])]
        nearer = min(halves, key=lambda half: half.length)
        if nearer.length <= reach:
            return nearer.path[-1]
        self._remove(edge)
        for half in halves:
            self._add(half)
        return pixel

    def gather(self, node: int, radius: float) -> None:
        """Make one node of all that are linked to this one within the radius."""

        def is_inside(pixel: int) -> bool:
            return math.dist(self._points[pixel], self._points[node]) <= radius

        while edge := next((edge for edge in self.edges_at[node] if all(map(is_inside, edge.path))), None):
            self._contract(edge, node)

    def _walk(self, first: np.ndarray, second: np.ndarray) -> None:
        """Touching pixels with three or more neighbours are one node, at the deepest of them."""
        count = len(self.points)
        sources, targets = np.r_[first, second], np.r_[second, first]
        degrees = np.bincount(sources, minlength=count)
        inner = (degrees[first] > 2) & (degrees[second] > 2)
        clusters = components(count, first[inner], second[inner])
        by_depth = np.argsort(-self.depths, kind="stable")
        nodes = by_depth[np.unique(clusters[by_depth], return_index=True)[1]][clusters]
        self.edges_at = {node: [] for node in np.unique(nodes[degrees != 2]).tolist()}
        # Of two neighbours, the sum less the one that a walk came from is the one to go on to.
        sums = np.bincount(sources, targets, count).astype(int).tolist()
        is_unwalked, node_of = (degrees == 2).tolist(), nodes.tolist()
        is_node = (degrees != 2).tolist()
        order = np.argsort(degrees[sources] == 2, kind="stable")  # Bare rings are what is left at the end.
        order = order[~np.r_[inner, inner][order]]
        for start, pixel in zip(sources[order].tolist(), targets[order].tolist(), strict=True):
            if not (is_unwalked[pixel] or (is_node[start] and is_node[pixel] and start < pixel)):
                continue
            path, previous, is_unwalked[start] = [node_of[start]], start, False
            while is_unwalked[pixel]:
                path.append(pixel)
                is_unwalked[pixel] = False
                previous, pixel = pixel, sums[pixel] - previous
            self._add(self._edge([*path, node_of[pixel]]))

    def _tidy(self) -> None:
        for node in list(self.edges_at):
            self._dissolve(node)
        unsettled = list(self.edges)
        while unsettled:
            changed: set[int] = set()
            # Spurs go first, or one would draw a true branch point to itself.
            for mend in (self._drop_spur, self._drop_tiny_loop, self._merge_branch_points):
                order = itertools.count()
                queue = sorted((edge.length, next(order), edge) for edge in unsettled if edge in self.edges)
                while queue:
                    edge = heapq.heappop(queue)[2]
                    for node in mend(edge) if edge in self.edges else ():
                        changed.add(node)
                        if joined := self._dissolve(node):
                            heapq.heappush(queue, (joined.length, next(order), joined))
                            unsettled.append(joined)
                            changed.update((joined.path[0], joined.path[-1]))
            unsettled = list(dict.fromkeys(edge for node in sorted(changed) for edge in self.edges_at.get(node, ())))

    # Each of these three returns the nodes that it changed.

    def _drop_spur(self, edge: Edge) -> tuple[int, ...]:
        tip, base = edge.path[0], edge.path[-1]
        if len(self.edges_at[tip]) > 1:
            tip, base = base, tip
        if len(self.edges_at[tip]) > 1 or len(self.edges_at[base]) < 3:
            return ()
        trunk = sorted(other.depth for other in self.edges_at[base] if other is not edge)[-2]
        if edge.length + self._depths[tip] - self._depths[base] > SPUR_WIDTHS * 2 * trunk + self.spacing.min() / 2:
            return ()
        self._remove(edge)
        del self.edges_at[tip]
        return (base,)

    def _drop_tiny_loop(self, edge: Edge) -> tuple[int, ...]:
        start, stop = edge.path[0], edge.path[-1]
        twins = (other for other in self.edges_at[start] if other is not edge and other.beyond(start) == stop)
        loop = [edge] if start == stop else [edge, *itertools.islice(twins, 1)]
        if len(loop) == 1 and start != stop:
            return ()
        if sum(one.length for one in loop) > LOOP_WIDTHS * 2 * max(one.depth for one in loop):
            return ()
        self._remove(min(loop, key=lambda one: one.depth))
        return start, stop

    def _merge_branch_points(self, edge: Edge) -> tuple[int, ...]:
        """Two whose inscribed balls overlap; or nearly, across the swelling where tubes cross at a sharp angle."""
        start, stop = edge.path[0], edge.path[-1]
        if start == stop or min(len(self.edges_at[start]), len(self.edges_at[stop])) < 3:
            return ()
        # Earlier merges count towards the length, or a row of branch points would roll up into one.
        span = edge.length + self._spreads.get(start, 0) + self._spreads.get(stop, 0)
        depths = self._depths[start], self._depths[stop]
        if span > CROSSING_REACH * sum(depths):
            return ()
        arms = (other.depth for node in (start, stop) for other in self.edges_at[node] if other is not edge)
        if span > sum(depths) and min(depths) <= CROSSING_SWELLING * max(arms):
            return ()
        self._contract(edge, middle := edge.path[len(edge.path) // 2])
        self._spreads[middle] = max(
            self._spreads.get(node, 0) + math.dist(self._points[node], self._points[middle]) for node in (start, stop)
        )
        return (middle,)

    def _contract(self, edge: Edge, node: int) -> None:
        self._remove(edge)
        ends = {edge.path[0], edge.path[-1]}
        moved = [other for end in sorted(ends) for other in self.edges_at.pop(end)]
        self.edges_at[node] = moved
        for other in moved:
            for end, inner in ((0, 1), (-1, -2)):
                if other.path[end] in ends:
                    beside = self._points[other.path[inner]]
                    other.length += math.dist(beside, self._points[node])
                    other.length -= math.dist(beside, self._points[other.path[end]])
                    other.path[end] = node

    def _dissolve(self, node: int) -> Edge | None:
        """Join the two edges of a node that is no branch point any more."""
        edges = self.edges_at.get(node, [])
        if len(edges) != 2 or edges[0] is edges[1]:
            return None
        one, other = edges
        self._remove(one)
        self._remove(other)
        del self.edges_at[node]
        path = one.path_from(node)[:0:-1] + other.path_from(node)
        depth = (one.depth * len(one.path) + other.depth * len(other.path)) / (len(path) + 1)
        self._add(joined := Edge(path, one.length + other.length, depth))
        return joined

    def _edge(self, path: list[int]) -> Edge:
        points = [self._points[pixel] for pixel in path]
        depth = sum(map(self._depths.__getitem__, path)) / len(path)
        return Edge(path, sum(map(math.dist, points, points[1:])), depth)

    def _add(self, edge: Edge) -> None:
        self.edges[edge] = None
        for node in (edge.path[0], edge.path[-1]):
            self.edges_at.setdefault(node, []).append(edge)

    def _remove(self, edge: Edge) -> None:
        del self.edges[edge]
        for node in (edge.path[0], edge.path[-1]):
            self.edges_at[node].remove(edge)


def _touching(pixels: PixelSet) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the two pixels in each pair of neighbours."""
    steps = pixels.directions @ pixels.strides
    steps = steps[steps > 0]
    first, which = np.nonzero(pixels.has(pixels.keys[:, None] + steps))
    return first, np.searchsorted(pixels.keys, pixels.keys[first] + steps[which])
