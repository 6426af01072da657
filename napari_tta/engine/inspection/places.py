"""Where to look in a step, most important first."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

from napari_tta.analysis.places import closed_gaps, doubtful_spots, open_gaps
from napari_tta.engine.inspection.scores import Space, foreground_of

if TYPE_CHECKING:
    from napari_tta.engine.step import Step

_REACH_IN_WORKING_PIXELS = 16
_MOST_OF_A_KIND = 100
_MOST_DOUBTS = 20


class Kind(StrEnum):
    OPEN = "suspected gap"
    CLOSED = "closed gap"
    LOST = "lost connection"
    DOUBT = "low ADIC"


@dataclass(frozen=True, eq=False)
class Place:
    kind: Kind
    position: np.ndarray
    """A coordinate for every axis of the mask."""
    weight: float


def reach_of(step: "Step") -> float:
    """The widest gap that is looked for, in the units of the image's spacing."""
    return _REACH_IN_WORKING_PIXELS * min(step.workspace.grid.working_spacing)


def places_of(step: "Step") -> list[Place]:
    """Gaps are closed and connections lost against step 0."""
    space, places = Space.of(step), []
    before, after, heat = foreground_of(step.source or step), foreground_of(step), step.heat_map
    scale = space.spacing, reach_of(step)
    for index in space.indices():
        found = {
            Kind.OPEN: open_gaps(after[index], *scale),
            Kind.CLOSED: closed_gaps(before[index], after[index], *scale),
            Kind.LOST: closed_gaps(after[index], before[index], *scale),
            Kind.DOUBT: doubtful_spots(heat[index], *scale, _MOST_DOUBTS),
        }
        for kind, spots in found.items():
            for spot in sorted(spots, key=lambda spot: -spot.weight)[:_MOST_OF_A_KIND]:
                position = np.array([0 if isinstance(at, slice) else at for at in index], float)
                position[space.axes] = spot.position
                places.append(Place(kind, position, spot.weight))
    return sorted(places, key=lambda place: -place.weight)
