"""Places in a plane or volume that deserve a look: gaps, and spots of doubt."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import label

from napari_tta.analysis.topology import centrelines

_LEAST_FACING = 0.6
"""The cosine between the way an end points and the way to the other end."""
_LOW_QUALITY = 0.5


class Spot(NamedTuple):
    position: np.ndarray
    weight: float
    """In pixels: the structure that a gap cuts off, or the doubt that a spot holds."""


def closed_gaps(before: np.ndarray, after: np.ndarray, spacing: np.ndarray, reach: float) -> list[Spot]:
    """Where a centreline of `after` joins pieces of `before` that are apart within `reach` of it.

    With the two masks swapped, these are the connections that were lost.
    """
    pieces, skeleton, spots = _Pieces(before, spacing, reach), centrelines(after), []
    links = label(skeleton & ~before)
    for number, bounds in enumerate(ndimage.find_objects(links), start=1):
        box = pieces.around(np.array([(part.start, part.stop - 1) for part in bounds]).T)
        link, corner = links[box] == number, [part.start for part in box]
        landings = ndimage.binary_dilation(link, np.ones([3] * link.ndim)) & before[box]
        if cut_off := pieces.cut_off(np.argwhere(landings) + corner, box):
            line = np.argwhere(link) + corner
            spots.append(Spot(line[np.linalg.norm(line - line.mean(axis=0), axis=1).argmin()], cut_off))
    return spots


def open_gaps(mask: np.ndarray, spacing: np.ndarray, reach: float) -> list[Spot]:
    """Ends of centrelines that face each other across background, at most `reach` apart. The nearer weigh more."""
    pieces, ends = _Pieces(mask, spacing, reach), list(_ends(centrelines(mask), spacing, reach / 3))
    if len(ends) < 2:
        return []
    points, headings = map(np.array, zip(*ends, strict=True))
    first, second = KDTree(points * spacing).query_pairs(reach, output_type="ndarray").T
    across = (points[second] - points[first]) * spacing
    lengths = np.linalg.norm(across, axis=1)
    facing = np.minimum((headings[first] * across).sum(axis=1), -(headings[second] * across).sum(axis=1)) / lengths
    spots: list[Spot] = []
    paired: set[int] = set()
    for index in np.argsort(lengths):
        pair = [first[index], second[index]]
        if facing[index] < _LEAST_FACING or paired.intersection(pair):
            continue
        if cut_off := pieces.cut_off(points[pair], pieces.around(points[pair])):
            paired.update(pair)
            spots.append(Spot(points[pair].mean(axis=0), cut_off * facing[index] * (1 - lengths[index] / reach)))
    return spots


def doubtful_spots(quality: np.ndarray, spacing: np.ndarray, reach: float, most: int) -> list[Spot]:
    """Where a map of quality, which is NaN away from structures, is low over the most pixels within `reach`."""
    sides = 2 * np.round(reach / spacing / 2).astype(int) + 1
    doubt = np.where(quality < _LOW_QUALITY, 1 - quality, 0)
    mass = np.where(doubt > 0, ndimage.uniform_filter(doubt, sides, mode="constant") * sides.prod(), 0)
    peaks = np.argwhere((mass > 0) & (mass == ndimage.maximum_filter(mass, 2 * sides - 1)))
    spots: list[Spot] = []
    for peak in peaks[np.argsort(-mass[tuple(peaks.T)], kind="stable")]:
        if len(spots) == most:
            break
        # A plateau has many equal peaks.
        if all((np.abs(peak - spot.position) >= sides).any() for spot in spots):
            spots.append(Spot(peak, float(mass[tuple(peak)])))
    return spots


class _Pieces:
    def __init__(self, mask: np.ndarray, spacing: np.ndarray, reach: float) -> None:
        self._numbers = label(mask)
        self._sizes = np.bincount(self._numbers.ravel())
        self._margin = np.ceil(reach / spacing).astype(int)

    def around(self, points: np.ndarray) -> tuple[slice, ...]:
        return tuple(map(slice, (points.min(axis=0) - self._margin).clip(0), points.max(axis=0) + self._margin + 1))

    def cut_off(self, points: np.ndarray, box: tuple[slice, ...]) -> float:
        """All but the largest of the pieces at the points, in pixels; 0 if they are one piece within the box.

        Where they meet only further away, as across a gap in a loop, just what lies in the box counts.
        """
        whole = self._sizes[np.unique(self._numbers[tuple(points.T)])]
        if len(whole) > 1:
            return float(whole.sum() - whole.max())
        near = label(self._numbers[box] > 0)
        sizes = np.bincount(near.ravel())[np.unique(near[tuple((points - [part.start for part in box]).T)])]
        return float(sizes.sum() - sizes.max(initial=0))


def _ends(skeleton: np.ndarray, spacing: np.ndarray, tail: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each end, and the unit vector in which its last stretch, of the length `tail`, points."""
    points = np.argwhere(skeleton)
    lines, tree = label(skeleton)[skeleton], KDTree(points * spacing)
    neighbours = KDTree(points).query_ball_point(points, 1, p=np.inf, return_length=True) - 1
    for end in np.flatnonzero(neighbours == 1):
        near = np.array(tree.query_ball_point(points[end] * spacing, max(tail, np.linalg.norm(spacing))))
        heading = (points[end] - points[near[lines[near] == lines[end]]].mean(axis=0)) * spacing
        if length := np.linalg.norm(heading):
            yield points[end], heading / length
