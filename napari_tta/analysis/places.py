"""Places in a plane or volume that deserve a look: gaps, and spots of doubt."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import label

from napari_tta.analysis.tracing.centrelines import centrelines_of
from napari_tta.analysis.tracing.graph import SkeletonGraph
from napari_tta.analysis.tracing.pixels import PixelSet
from napari_tta.analysis.tracing.thinning import skeleton_of
from napari_tta.analysis.tuning import GAP_MIN_FACING, LOW_ADIC, SIDE_MIN_FACING, SIDE_WEIGHT


@dataclass(frozen=True, eq=False)
class Spot:
    """A position in a plane or volume, in pixels, and how much it matters."""

    position: np.ndarray
    weight: float
    """In pixels: the structure that a gap cuts off, or the doubt that a spot holds."""


@dataclass(frozen=True, eq=False)
class Gap(Spot):
    """A suspected break in a tube, with what it takes to join it. Its position lies midway."""

    ends: np.ndarray
    """(2, axes) in pixels: a loose end, and the loose end or the point of a centreline that it faces."""
    width: float
    """The diameter of the branch that ends here, in the spacing's unit."""


class Connections(NamedTuple):
    """Where one mask joins pieces that are apart in another."""

    end_to_end: list[Spot]
    """Between loose ends that face each other: a gap was closed."""
    sideways: list[Spot]
    """All others, which may well merge separate structures."""


def connections(before: np.ndarray, after: np.ndarray, spacing: np.ndarray, reach: float) -> Connections:
    """Where a centreline of `after` joins pieces of `before` that are apart within `reach` of it."""
    found = Connections([], [])
    if not (after & ~before).any():
        return found
    ends = _LooseEnds(before, spacing)
    pieces, before = _Pieces(ends.mask, spacing, reach), ends.mask
    links = label(_drawn(skeleton_of(PixelSet.of(after).without_pinholes(), spacing)) & after & ~before)
    for number, bounds in enumerate(ndimage.find_objects(links), start=1):
        box = pieces.around(np.array([(part.start, part.stop - 1) for part in bounds]).T)
        link, corner = links[box] == number, [part.start for part in box]
        landings = np.argwhere(ndimage.binary_dilation(link, np.ones([3] * link.ndim)) & before[box]) + corner
        if cut_off := pieces.cut_off(landings, box):
            line = np.argwhere(link) + corner
            middle = line[np.linalg.norm(line - line.mean(axis=0), axis=1).argmin()]
            is_near = KDTree(landings * spacing).query(ends.points)[0] <= reach / 2
            facing = ends.pixels[is_near & (_cosines(ends.headings, middle * spacing - ends.points) >= GAP_MIN_FACING)]
            (found.end_to_end if pieces.cut_off(facing, box) else found.sideways).append(Spot(middle, cut_off))
    return found


def open_gaps(mask: np.ndarray, spacing: np.ndarray, reach: float) -> list[Gap]:
    """Loose ends that face another end, or a branch's side, across at most `reach`. The nearer weigh more."""
    ends = _LooseEnds(mask, spacing)
    lines, pieces = ends.lines, _Pieces(ends.mask, spacing, reach)
    gaps: list[Gap] = []
    joined: set[int] = set()
    for pair, closeness, width in (*_end_to_end(ends, reach), *_end_to_side(ends, reach)):
        if pair[0] in joined or pair[1] in joined:
            continue
        pixels, points = lines.pixels[pair], lines.paths.points[pair] / spacing
        if cut_off := pieces.cut_off(pixels, pieces.around(pixels)):
            joined.update(pair)
            gaps.append(Gap(points.mean(axis=0), cut_off * closeness, points, width))
    return gaps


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


class _LooseEnds:
    """The free ends of a mask's centrelines, which are those that `trace` finds.

    For each: its number among the centrelines' points, its point in the spacing's unit, a pixel of the mask
    beside it, the unit vector in which it heads, and its branch's width.
    """

    def __init__(self, mask: np.ndarray, spacing: np.ndarray) -> None:
        graph = SkeletonGraph(PixelSet.of(mask), np.asarray(spacing, float))
        self.lines = lines = centrelines_of(graph, {})
        self.mask = mask | _drawn(graph.skeleton)  # A centreline may run through a pinhole.
        is_free = lines.degrees[lines.nodes] == 1
        self.numbers, self.headings = lines.paths.ends[is_free], lines.headings[is_free]
        self.points, self.pixels = lines.paths.points[self.numbers], lines.pixels[self.numbers]
        self.widths = lines.paths.means(lines.widths)[lines.paths.owners[self.numbers]]


_Candidate = tuple[list[int], float, float]
"""The numbers of two points of the centrelines, how well they fit from 0 to 1, and the width of a join."""


def _end_to_end(ends: _LooseEnds, reach: float) -> Iterator[_Candidate]:
    """The nearest first."""
    pairs = KDTree(ends.points).query_pairs(reach, output_type="ndarray")
    first, second = pairs.T
    across = ends.points[second] - ends.points[first]
    lengths = np.linalg.norm(across, axis=1)
    facing = np.minimum(_cosines(ends.headings[first], across), _cosines(ends.headings[second], -across))
    for index in np.argsort(lengths):
        if facing[index] >= GAP_MIN_FACING:
            fit = facing[index] * (1 - lengths[index] / reach)
            yield ends.numbers[pairs[index]].tolist(), fit, float(ends.widths[pairs[index]].mean())


def _end_to_side(ends: _LooseEnds, reach: float) -> Iterator[_Candidate]:
    """For each end, the point of a centreline that lies nearest and straightest ahead."""
    points, widths = ends.lines.paths.points, ends.lines.widths
    for end, near in enumerate(KDTree(points).query_ball_point(ends.points, 2 * reach)):
        across = points[near] - ends.points[end]
        facing = _cosines(ends.headings[[end]], across)
        lengths = (np.linalg.norm(across, axis=1) - widths[near] / 2).clip(0)
        fits = np.where(facing >= SIDE_MIN_FACING, facing * (1 - lengths / reach), 0)
        if fits.max() > 0:
            yield [int(ends.numbers[end]), near[fits.argmax()]], SIDE_WEIGHT * fits.max(), float(ends.widths[end])


def _drawn(pixels: PixelSet) -> np.ndarray:
    mask = np.zeros(pixels.shape, bool)
    mask[tuple(pixels.coordinates(pixels.keys).T)] = True
    return mask


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / lengths.clip(np.finfo(float).tiny)
