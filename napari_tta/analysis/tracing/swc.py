"""Centrelines as the text of an SWC file, which SNT, NeuroM and Vaa3D read."""

import numpy as np

from napari_tta.analysis.tracing.centrelines import Centrelines
from napari_tta.analysis.tracing.trees import strongest_tree

FIRST_LINE = "# Traced by napari-tta"
_SOMA, _DENDRITE, _NO_PARENT = 1, 3, -1


def swc_text(lines: Centrelines, diameters: np.ndarray, axes: str, unit: str, is_written: np.ndarray) -> str:
    """Of the chosen branches, which make up whole pieces. Parents come before children.

    The first root is the file's soma, since readers allow only one. Each other piece starts a tree of its own.
    """
    to_xyz = np.array([[axis == wanted for wanted in "XYZ"] for axis in axes], float)
    samples = lines.paths.split(np.column_stack([lines.paths.points @ to_xyz, diameters / 2]))
    widths = lines.paths.split(lines.widths)
    own = lines.nodes[is_written].ravel()
    roots = [root for root in lines.roots if root in own]
    thickest_first = own[np.argsort(-diameters[lines.paths.ends[is_written]].ravel(), kind="stable")]
    starts = [*roots, *thickest_first[lines.degrees[thickest_first] == 1], *own]
    rows: list[str] = []
    numbers: dict[int, int] = {}

    def write(points: np.ndarray, parent: int, kind: int = _DENDRITE) -> int:
        for x, y, z, radius in points.tolist():
            rows.append(f"{len(rows) + 1} {kind} {x:.6g} {y:.6g} {z:.6g} {radius:.4g} {parent}")
            parent = len(rows)
        return parent

    def grow(node: int, points: np.ndarray) -> int:
        if node in numbers:
            return write(points[1:], numbers[node])
        # Each branch of a root starts anew, as readers take no stretch between a soma and a branch for a length.
        return write(points, 1 if roots and node == roots[0] else _NO_PARENT)

    for root in roots[:1]:
        radius = lines.roots[root] or diameters[lines.paths.ends[lines.nodes == root]].max() / 2
        write(np.array([[*lines.node_points[root] @ to_xyz, radius]]), _NO_PARENT, _SOMA)
    cuts = 0
    for branch, near, closes_loop in strongest_tree(lines, starts):
        points, (first, last) = samples[branch], lines.nodes[branch].tolist()
        if closes_loop:
            cuts, at = cuts + 1, 1 + int(widths[branch][1:-1].argmin())
            grow(first, points[: at + 1])
            grow(last, points[at:][::-1])
        elif near:
            numbers[first] = grow(last, points[::-1])
        else:
            numbers[last] = grow(first, points)
    header = [
        FIRST_LINE,
        f"# Positions and radii in {unit}, from the centre of the first pixel.",
        f"# Loops cut at their narrowest place: {cuts}.",
        "# number type x y z radius parent",
    ]
    return "\n".join([*header, *rows, ""])
