"""Centrelines seen from a root: their order, their distance from it, and how often they cross circles around it."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from napari_tta.analysis.tracing.centrelines import Centrelines
from napari_tta.analysis.tracing.pixels import counting


class Limb(NamedTuple):
    """A branch as a walk through its tree meets it."""

    branch: int
    near: int
    """The end, 0 or 1, that the walk comes from."""
    closes_loop: bool


def limbs_from(lines: Centrelines, starts: Sequence[int], costs: np.ndarray, *, adding: bool = False) -> Iterator[Limb]:
    """Each branch that can be reached from the nodes, parents first, and always the cheapest one next.

    A loop is thus closed by its dearest branch. With `adding`, the costs add up along the way from the start.
    """
    ends_at: list[list[tuple[int, int]]] = [[] for _ in lines.node_points]
    nodes, prices = lines.nodes.tolist(), costs.tolist()
    for branch, pair in enumerate(nodes):
        for end, node in enumerate(pair):
            ends_at[node].append((branch, end))
    reached: set[int] = set()
    walked: set[int] = set()
    queue: list[tuple[float, int, int]] = []

    def reach(node: int, cost: float) -> None:
        if node not in reached:
            reached.add(node)
            for branch, end in ends_at[node]:
                heapq.heappush(queue, (prices[branch] + adding * cost, branch, end))

    for start in starts:
        reach(start, 0)
        while queue:
            cost, branch, near = heapq.heappop(queue)
            if branch not in walked:
                walked.add(branch)
                yield Limb(branch, near, nodes[branch][1 - near] in reached)
                reach(nodes[branch][1 - near], cost)


def strongest_tree(lines: Centrelines, starts: Sequence[int]) -> list[Limb]:
    """Each loop is closed by the branch that holds its narrowest place."""
    return list(limbs_from(lines, starts, -np.array([one.min() for one in lines.paths.split(lines.widths)])))


def strahler_orders(lines: Centrelines) -> np.ndarray:
    """For each branch; NaN in a piece without a root. One that closes a loop is cut into two twigs."""
    orders, tree = np.full(len(lines.nodes), np.nan), strongest_tree(lines, list(lines.roots))
    beyond: list[list[int]] = [[] for _ in lines.node_points]
    for limb in reversed(sorted(tree, key=lambda limb: limb.closes_loop)):  # noqa: C413 (children come first)
        near, far = lines.nodes[limb.branch, [limb.near, 1 - limb.near]]
        children = beyond[far]
        if limb.closes_loop:
            children.append(order := 1)
        else:
            order = max(children, default=1)
            order += children.count(order) > 1
        orders[limb.branch] = order
        beyond[near].append(order)
    return orders


def path_distances(lines: Centrelines) -> np.ndarray:
    """The shortest way from the root through each branch to its far end; NaN in a piece without a root."""
    lengths = lines.paths.lengths
    distances, to_node = np.full(len(lengths), np.nan), dict.fromkeys(lines.roots, 0.0)
    for branch, near, _ in limbs_from(lines, list(lines.roots), lengths, adding=True):
        distances[branch] = to_node[lines.nodes[branch, near]] + lengths[branch]
        to_node.setdefault(lines.nodes[branch, 1 - near], distances[branch])
    return distances


def neurons_of(lines: Centrelines) -> np.ndarray:
    """For each branch the number of its root. A loose piece goes with the root that is linked to the nearest branch."""
    rooted = np.full(len(lines.nodes), -1)
    for number, root in enumerate(lines.roots):
        rooted[lines.pieces == lines.pieces[(lines.nodes == root).any(axis=1)][0]] = number
    if len(lines.roots) < 2:
        return np.zeros_like(rooted)
    from scipy.spatial import KDTree

    neurons = rooted[lines.paths.owners]
    is_rooted = neurons >= 0
    distances, nearest = KDTree(lines.paths.points[is_rooted]).query(lines.paths.points)
    order = np.argsort(distances)
    closest = order[np.unique(lines.pieces[lines.paths.owners[order]], return_index=True)[1]]
    return neurons[is_rooted][nearest[closest]][lines.pieces]


def sholl_crossings(lines: Centrelines, root: int, is_counted: np.ndarray, step: float) -> np.ndarray:
    """How often the counted branches cross the circles or spheres at 1, 2, 3... steps from the root."""
    shells = (np.linalg.norm(lines.paths.points - lines.node_points[root], axis=1) // step).astype(int)
    before, is_counted = shells[lines.paths.shifted(-1)], is_counted[lines.paths.owners]
    segments, nth = counting(np.abs(shells - before) * is_counted)
    return np.bincount(np.minimum(shells, before)[segments] + nth)
