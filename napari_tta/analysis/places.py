"""Places in a plane or volume that deserve a look: gaps, and spots of doubt."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import label

from napari_tta.analysis.topology import centrelines
from napari_tta.analysis.tuning import GAP_MIN_FACING, LOW_ADIC


class Spot(NamedTuple):
    """A position in a plane or volume, in pixels, and how much it matters."""

    position: np.ndarray
    weight: float
    """In pixels: the structure that a gap cuts off, or the doubt that a spot holds."""


class Connections(NamedTuple):
    """Where one mask joins pieces that are apart in another."""

    end_to_end: list[Spot]
    """Between loose ends that face each other: a gap was closed."""
    sideways: list[Spot]
    """All others, which may well merge separate structures."""


def connections(before: np.ndarray, after: np.ndarray, spacing: np.ndarray, reach: float) -> Connections:
    """Where a centreline of `after` joins pieces of `before` that are apart within `reach` of it."""
    pieces, found = _Pieces(before, spacing, reach), Connections([], [])
    links, (ends, headings) = label(centrelines(after) & ~before), _loose_ends(before, spacing, reach)
    for number, bounds in enumerate(ndimage.find_objects(links), start=1):
        box = pieces.around(np.array([(part.start, part.stop - 1) for part in bounds]).T)
        link, corner = links[box] == number, [part.start for part in box]
        landings = np.argwhere(ndimage.binary_dilation(link, np.ones([3] * link.ndim)) & before[box]) + corner
        if cut_off := pieces.cut_off(landings, box):
            line = np.argwhere(link) + corner
            middle = line[np.linalg.norm(line - line.mean(axis=0), axis=1).argmin()]
            is_near = KDTree(landings * spacing).query(ends * spacing)[0] <= reach / 2
            facing = ends[is_near & (_cosines(headings, (middle - ends) * spacing) >= GAP_MIN_FACING)]
            (found.end_to_end if pieces.cut_off(facing, box) else found.sideways).append(Spot(middle, cut_off))
    return found


def open_gaps(mask: np.ndarray, spacing: np.ndarray, reach: float) -> list[Spot]:
    """Ends of centrelines that face each other across background, at most `reach` apart. The nearer weigh more."""
    pieces, (points, headings) = _Pieces(mask, spacing, reach), _loose_ends(mask, spacing, reach)
    first, second = KDTree(points * spacing).query_pairs(reach, output_type="ndarray").T
    across = (points[second] - points[first]) * spacing
    lengths = np.linalg.norm(across, axis=1)
    facing = np.minimum(_cosines(headings[first], across), _cosines(headings[second], -across))
    spots: list[Spot] = []
    paired: set[int] = set()
    for index in np.argsort(lengths):
        pair = [first[index], second[index]]
        if facing[index] < GAP_MIN_FACING or paired.intersection(pair):
            continue
        if cut_off := pieces.cut_off(points[pair], pieces.around(points[pair])):
            paired.update(pair)
            spots.append(Spot(points[pair].mean(axis=0), cut_off * facing[index] * (1 - lengths[index] / reach)))
    return spots


def doubtful_spots(quality: np.ndarray, spacing: np.ndarray, reach: float, most: int) -> list[Spot]:
    """Where a map of quality, which is NaN away from structures, is low over the most pixels within `reach`."""
    sides = 2 * np.round(reach / spacing / 2).astype(int) + 1
    doubt = np.where(quality < LOW_ADIC, 1 - quality, 0)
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
    """The connected components of a mask."""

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


def _loose_ends(mask: np.ndarray, spacing: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the mask's centrelines, and the way in which each points: two arrays of (ends, axes)."""
    skeleton = centrelines(mask)
    points, lines = np.argwhere(skeleton), label(skeleton)[skeleton]
    ends = np.flatnonzero(KDTree(points).query_ball_point(points, 1, p=np.inf, return_length=True) == 2)
    tails = KDTree(points * spacing).query_ball_point(points[ends] * spacing, max(reach / 3, np.linalg.norm(spacing)))
    middles = [points[tail][lines[tail] == lines[end]].mean(axis=0) for end, tail in zip(ends, tails, strict=True)]
    return points[ends], (points[ends] - np.reshape(middles, (-1, mask.ndim))) * spacing


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / lengths.clip(np.finfo(float).tiny)
