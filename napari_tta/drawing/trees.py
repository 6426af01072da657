"""Grow branching tubes. Lengths are in pixels, and coordinates are (Z, Y, X)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

_LEAST_RADIUS = 0.4
_BEND_LENGTH = 3
"""Over so many pixels, a branch keeps bending the same way."""


@dataclass(frozen=True)
class Habit:
    """How a tree grows."""

    radius: float = 2.0
    """Of a trunk."""
    taper: float = 0.8
    """A side branch's radius, as a share of its parent's."""
    dimming: float = 0.8
    """The same for its brightness."""
    branch_spacing: float = 50
    """The mean distance between side branches."""
    winding: float = 0.1
    """The turn at each pixel, in radians."""
    steepness: float = 0.3
    """How freely it leaves its plane: 0 not at all, 1 as in any direction."""


@dataclass(frozen=True)
class Branch:
    """An unbranched tube, as points one pixel apart."""

    points: np.ndarray
    """(points, 3)"""
    radius: float
    brightness: float


def grow(rng: Generator, habit: Habit, root: np.ndarray, heading: float, reach: float, length: float) -> list[Branch]:
    """A trunk `reach` long that sets out at the angle `heading`, and side branches up to a total of `length`."""
    branches, buds = [], [(root, heading, reach, habit.radius, 1.0)]
    while buds and length > 0:
        start, heading, reach, radius, brightness = buds.pop(0)
        count = max(6, int(reach))
        bends = ndimage.gaussian_filter1d(rng.standard_normal((2, count)), _BEND_LENGTH, axis=1)
        # Thick tubes are stiff.
        turns = np.cumsum(bends, axis=1) * habit.winding / max(1, radius / 2)
        angles, climbs = heading + turns[0], 1.3 * habit.steepness * np.sin(rng.uniform(-np.pi, np.pi) + turns[1] / 2)
        steps = np.column_stack([np.sin(climbs), np.cos(climbs) * np.sin(angles), np.cos(climbs) * np.cos(angles)])
        branches.append(Branch(start + np.cumsum(steps, axis=0) - steps[0], radius, brightness))
        length -= count
        for at in rng.integers(count, size=rng.poisson(count / habit.branch_spacing)):
            buds.append(
                (
                    branches[-1].points[at],
                    angles[at] + rng.choice([-1, 1]) * rng.uniform(0.5, 1.5),
                    reach * rng.uniform(0.08, 0.6),
                    max(_LEAST_RADIUS, radius * habit.taper * rng.uniform(0.8, 1.15)),
                    max(0.2, brightness * habit.dimming * rng.uniform(0.75, 1.2)),
                )
            )
    return branches
