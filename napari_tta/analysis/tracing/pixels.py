"""The foreground of a mask as a list of pixels, so that work follows the structure and not the space around it."""

import itertools
import math
import mmap
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_tta.analysis.tuning import PINHOLE_PIXELS

_SLAB_PIXELS = 2**20


def nonzero_indices(mask: np.ndarray) -> np.ndarray:
    """As `np.flatnonzero`, a slab at a time: that is several times as fast, and copies no whole mask."""
    per_row = math.prod(mask.shape[1:])
    rows = max(1, _SLAB_PIXELS // per_row)
    return np.concatenate(
        [np.flatnonzero(mask[at : at + rows] != 0) + at * per_row for at in range(0, len(mask), rows)]
    )


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of so many items, the number of its connected component, where `first` is linked to `second`."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def counting(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of these sizes laid end to end: each item's group, and its place in that group."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]


class PixelSet:
    """Some pixels of a plane or volume of a given `shape`.

    A pixel is known by its key: its flat index in the array with a margin of one pixel. A step to a neighbour thus
    adds a fixed number to the key. `keys` is sorted, and a bit for each pixel answers look-ups.
    """

    def __init__(self, keys: np.ndarray, shape: tuple[int, ...]) -> None:
        self.keys, self.shape, self.ndim = keys, shape, len(shape)
        self.strides = _strides(shape)
        self.directions = np.array([one for one in itertools.product((-1, 0, 1), repeat=self.ndim) if any(one)])
        # Mapped memory costs nothing until it is touched, so empty space takes none.
        self._bits = np.frombuffer(mmap.mmap(-1, math.prod(side + 2 for side in shape) // 8 + 2), np.uint8)
        self._byte_pairs = np.ndarray(len(self._bits) - 1, "<u2", self._bits.data, strides=(1,))
        np.add.at(self._bits, keys >> 3, _bit_of(keys))

    @classmethod
    def at(cls, indices: np.ndarray, shape: tuple[int, ...]) -> Self:
        """From sorted flat indices into an array of that shape."""
        keys = np.zeros_like(indices)
        for side, stride in zip(shape[::-1], _strides(shape)[::-1], strict=True):
            indices, along = np.divmod(indices, side)
            keys += (along + 1) * stride
        return cls(keys, shape)

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        return cls.at(nonzero_indices(mask), mask.shape)

    def coordinates(self, keys: np.ndarray) -> np.ndarray:
        """(keys, axes): indices into the array."""
        return np.stack(np.unravel_index(keys, [side + 2 for side in self.shape]), axis=-1) - 1

    def has(self, keys: np.ndarray) -> np.ndarray:
        return self._bits[keys >> 3] & _bit_of(keys) != 0

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Whether each of (..., axes) array coordinates lies in one of the pixels."""
        keys = np.zeros(points.shape[:-1], np.int64)
        for axis, side in enumerate(self.shape):
            keys += (points[..., axis] + 1.5).clip(0, side + 1).astype(np.int64) * self.strides[axis]
        return self.has(keys)

    def discard(self, keys: np.ndarray) -> None:
        """For look-ups only: `keys` still lists them."""
        np.subtract.at(self._bits, keys >> 3, _bit_of(keys))

    def neighbourhoods(self, keys: np.ndarray) -> np.ndarray:
        """The 9 or 27 pixels around each key as the bits of a number, in the array's order."""
        codes = np.zeros(len(keys), np.uint32)
        for number, row in enumerate(itertools.product((-1, 0, 1), repeat=self.ndim - 1)):
            first = keys + (np.dot(row, self.strides[:-1]) - 1)
            codes |= (self._byte_pairs[first >> 3] >> (first.astype(np.uint8) & 7) & 7).astype(np.uint32) << 3 * number
        return codes

    def depths(self, keys: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        """About the radius of the largest disc around each pixel that lies within the set.

        In a volume the disc may lie in any of the three planes, so that a flattened vessel counts by its breadth.
        """
        planes = [self.directions] if self.ndim == 2 else [self.directions[along == 0] for along in self.directions.T]
        return np.max([self._nearest_way_out(keys, directions, spacing) for directions in planes], axis=0)

    def piece_sizes(self, keys: np.ndarray) -> np.ndarray:
        """How many pixels the piece has that holds each key."""
        starts, stops, pieces = self._pieces()
        return np.bincount(pieces, stops - starts)[pieces[np.searchsorted(starts, keys, side="right") - 1]]

    def count_pieces(self) -> int:
        return len(np.unique(self._pieces()[2]))

    def mean_runs(self) -> np.ndarray:
        """Along each axis, the mean number of pixels in an unbroken stretch."""
        return len(self.keys) / np.array([np.count_nonzero(~self.has(self.keys + step)) for step in self.strides])

    def without_pinholes(self) -> "PixelSet":
        """With the holes filled that are smaller than the walls around them are thick; in a volume, all cavities."""
        starts, stops, holes = self._holes()
        if self.ndim == 2 and len(holes):
            _, first, holes = np.unique(holes, return_index=True, return_inverse=True)
            last = len(holes) - 1 - np.unique(holes[::-1], return_index=True)[1]
            up, down, left, right = (
                self._run_from(keys, step)
                for keys, step in (
                    (starts[first], -self.strides[0]),
                    (starts[last], self.strides[0]),
                    (starts[first], -1),
                    (stops[last] - 1, 1),
                )
            )
            wall = np.minimum(up + down, left + right) / 2
            small = (np.bincount(holes, stops - starts) <= np.maximum(wall**2, PINHOLE_PIXELS))[holes]
            starts, stops = starts[small], stops[small]
        runs, along = counting(stops - starts)
        return PixelSet(np.sort(np.r_[self.keys, starts[runs] + along], kind="stable"), self.shape)

    def _nearest_way_out(self, keys: np.ndarray, directions: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        moves, steps = np.abs(directions * spacing), directions @ self.strides
        nearest, going = np.full(len(keys), np.inf), np.arange(len(keys))
        # The surface lies half a pixel before the first one outside.
        lengths, halves = np.linalg.norm(moves, axis=1), moves.max(axis=1) / 2
        counts = np.ones(len(steps), int)
        while True:
            distances = counts * lengths - halves
            ray = distances.argmin()
            inside = self.has(keys[going] + counts[ray] * steps[ray])
            nearest[going[~inside]] = distances[ray]
            if not len(going := going[inside]):
                return nearest
            counts[ray] += 1

    def _run_from(self, keys: np.ndarray, step: int) -> np.ndarray:
        """How many pixels of the set follow each key without a break."""
        counts, going = np.zeros(len(keys), int), np.arange(len(keys))
        while len(going := going[self.has(keys[going] + (counts[going] + 1) * step)]):
            counts[going] += 1
        return counts

    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The first key of each unbroken stretch along the last axis, and the key after its last."""
        return self.keys[np.diff(self.keys, prepend=-1) > 1], self.keys[np.diff(self.keys, append=-1) != 1] + 1

    def _pieces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The runs, and the piece that each belongs to. Pixels that touch at a corner are connected."""
        starts, stops = self._runs()
        rows = np.unique(self.directions[:, :-1] @ self.strides[:-1])
        links = [_overlaps(starts + row - 1, stops + row + 1, starts, stops) for row in rows[rows > 0]]
        return starts, stops, components(len(starts), *np.concatenate(links, axis=1))

    def _holes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The runs of enclosed background, and the hole that each belongs to."""
        filled_starts, filled_stops = self._runs()
        starts, stops = np.r_[0, filled_stops], np.r_[filled_starts, 8 * len(self._bits)]
        is_inner = (starts - 1) // self.strides[-2] == stops // self.strides[-2]
        inner, links = np.flatnonzero(is_inner), []
        for row in (*self.strides[:-1], *-self.strides[:-1]):
            first, second = _overlaps(starts[inner] + row, stops[inner] + row, starts, stops)
            links.append((inner[first], second))
        holes = components(len(starts), *np.concatenate(links, axis=1))
        enclosed = ~np.isin(holes, holes[~is_inner])
        return starts[enclosed], stops[enclosed], holes[enclosed]


def _strides(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([math.prod(side + 2 for side in shape[axis + 1 :]) for axis in range(len(shape))])


def _bit_of(keys: np.ndarray) -> np.ndarray:
    return np.uint8(1) << (keys.astype(np.uint8) & 7)


def _overlaps(starts: np.ndarray, stops: np.ndarray, other_starts: np.ndarray, other_stops: np.ndarray) -> np.ndarray:
    """(2, pairs): the numbers of each run and of each of the sorted other runs that it overlaps."""
    first = np.searchsorted(other_stops, starts, side="right")
    runs, nth = counting(np.searchsorted(other_starts, stops) - first)
    return np.stack([runs, first[runs] + nth])
