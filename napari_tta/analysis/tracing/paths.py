"""Many polylines in one array, so that thousands of branches are handled at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_tta.analysis.tracing.pixels import counting


@dataclass(frozen=True, eq=False)
class Paths:
    """Polylines of two or more points each, laid end to end."""

    points: np.ndarray
    """(points, axes)"""
    owners: np.ndarray
    """(points,): the number of each point's path, rising from 0."""

    @cached_property
    def ends(self) -> np.ndarray:
        """(paths, 2): the numbers of each path's first and last point."""
        counts = np.bincount(self.owners)
        return np.stack([np.cumsum(counts) - counts, np.cumsum(counts) - 1], axis=1)

    @cached_property
    def steps(self) -> np.ndarray:
        """(points,): the distance from the point before, and 0 at a path's first."""
        steps = np.linalg.norm(np.diff(self.points, axis=0, prepend=self.points[:1]), axis=1)
        steps[self.ends[:, 0]] = 0
        return steps

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.totals(self.steps)

    @cached_property
    def from_ends(self) -> np.ndarray:
        """(points, 2): the distance along the path from its first point, and from its last."""
        travelled = np.cumsum(self.steps)
        return np.abs(travelled[:, None] - travelled[self.ends][self.owners])

    @cached_property
    def tangents(self) -> np.ndarray:
        return unit_vectors(self.points[self.shifted(1)] - self.points[self.shifted(-1)])

    def shifted(self, by: int) -> np.ndarray:
        """For each point the number of the one so many further on, but within its path."""
        return (np.arange(len(self.owners)) + by).clip(*self.ends[self.owners].T)

    def inward(self, counts: np.ndarray) -> np.ndarray:
        """(paths, 2): the numbers of the points that lie so many in from each end, but within the path."""
        return (self.ends + counts.astype(int) * (1, -1)).clip(self.ends[:, :1], self.ends[:, 1:])

    def totals(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, values, len(self.ends)).astype(float)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Over each path's values that are not NaN; NaN if it has none."""
        with np.errstate(invalid="ignore"):
            return self.totals(np.nan_to_num(values)) / self.totals(~np.isnan(values))

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[first : last + 1] for first, last in self.ends.tolist()]

    def resampled(self, steps: np.ndarray) -> tuple["Paths", np.ndarray]:
        """With even steps, at most as given for each path; and for each new point the number of an old one by it."""
        counts = np.ceil(self.lengths / steps).clip(2).astype(int) + 1
        owners, nth = counting(counts)
        travelled = np.cumsum(self.steps) + self.owners * self.steps.max(
            initial=1
        )  # A step between paths keeps their ends apart.
        wanted = travelled[self.ends[owners, 0]] + nth * (self.lengths / (counts - 1))[owners]
        at = np.interp(wanted, travelled, np.arange(len(travelled))) if len(wanted) else wanted
        before, share = at.astype(int), (at % 1)[:, None]
        points = self.points[before] * (1 - share) + self.points[np.ceil(at).astype(int)] * share
        return Paths(points, owners), at.round().astype(int)

    def smoothed(self, sigmas: np.ndarray) -> "Paths":
        """By a Gaussian of so many points for each axis, with the ends held.

        What it took away is smoothed too and put back, so that a curve does not shrink.
        """
        is_free = np.ones(len(self.owners))
        is_free[self.ends] = 0
        weights = is_free[1:-1] / 4

        def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
            values = values.copy()
            for _ in range(round(2 * sigma**2)):
                values[1:-1] += weights * (values[:-2] + values[2:] - 2 * values[1:-1])
            return values

        once = [blurred(along, sigma) for along, sigma in zip(self.points.T, sigmas, strict=True)]
        twice = [2 * along - blurred(along, sigma) for along, sigma in zip(once, sigmas, strict=True)]
        return Paths(np.stack(twice, axis=1), self.owners)


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """One of no length points along the last axis."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.where(lengths > 0, vectors / np.where(lengths > 0, lengths, 1), np.eye(vectors.shape[-1])[-1])
