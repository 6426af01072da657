"""A step's scores, and the places in it that deserve a look. The docks import this, so it loads no torch.

Each function takes the mask beside its step, because the user may have painted on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_tta.analysis.agreement import agreement, mean_agreement
from napari_tta.analysis.fixes import line_between
from napari_tta.analysis.places import Gap, Spot, connections, doubtful_spots, open_gaps
from napari_tta.analysis.series import MaskSeries
from napari_tta.analysis.tuning import PLACE_REACH
from napari_tta.io.marks import BACKGROUND

if TYPE_CHECKING:
    from napari_tta.engine.step import Step

_MOST_OF_A_KIND = 100
_MOST_DOUBTS = 20


class Score(StrEnum):
    """What is plotted over steps and over a sweep."""

    ADIC = "ADIC"
    LOSS = "Loss"
    COMPONENTS = "Components"
    LOOPS = "Loops"
    FOREGROUND = "Foreground %"
    DICE = "Dice"
    CL_DICE = "clDice"
    BETTI_ERROR = "Betti error"
    HD95 = "HD95"


Scores = dict[Score, float]
AGAINST_REFERENCE = (Score.DICE, Score.CL_DICE, Score.BETTI_ERROR, Score.HD95)


class Kind(StrEnum):
    """Why a place deserves a look."""

    OPEN = "suspected gap"
    CLOSED = "closed gap"
    MERGED = "new merge"
    LOST = "lost connection"
    DOUBT = "low ADIC"


@dataclass(frozen=True, eq=False)
class Place:
    """A point of a mask that deserves a look; the larger its weight, the more."""

    kind: Kind
    position: np.ndarray
    """A coordinate for every axis of the mask."""
    weight: float
    gap: Gap | None = None
    """Of a suspected gap: its ends within its time point's plane or volume."""


@dataclass(frozen=True, eq=False)
class Reference:
    """True labels on a step's grid, perhaps lazy."""

    labels: Any

    def mask_for(self, step: "Step") -> np.ndarray:
        """To a model with one structure, every label is that structure, as the 255 of a PNG is."""
        labels, values = np.asarray(self.labels), step.card.mask_values
        return np.where(np.isin(labels, (0, values[0])), *values) if len(values) == 2 else labels


def scores_of(step: "Step", mask: np.ndarray, reference: Reference | None) -> Scores:
    """Those against the reference are averaged over the classes and over time."""
    series, (background, *classes) = _series(step, mask), step.card.mask_values
    scores = {
        Score.ADIC: step.quality,
        Score.LOSS: np.nan if step.loss is None else step.loss,
        Score.COMPONENTS: series.components(background),
        Score.LOOPS: series.loops(background),
        Score.FOREGROUND: 100 * float((mask != background).mean()),
    }
    if reference is None:
        return scores
    truth = _series(step, reference.mask_for(step))
    mean = mean_agreement(agreement(series, truth, [value]) for value in classes)
    return scores | dict(zip(AGAINST_REFERENCE, mean, strict=False))


def places_of(step: "Step", mask: np.ndarray) -> list[Place]:
    """The most important first. Gaps are closed, merges made and connections lost against step 0.

    A gap across which marks say background has been dismissed.
    """
    background, places = step.card.mask_values[0], []
    befores, afters = (_series(step, one != background) for one in ((step.source or step).mask, mask))
    scale, heats = (np.array(afters.spacing), reach_of(step)), _series(step, step.heat_map).masks

    def is_dismissed(gap: Gap, time: int) -> bool:
        way = tuple(line_between(*gap.ends).T)
        return step.marks is not None and bool((_series(step, step.marks).masks[time][way] == BACKGROUND).any())

    for time, (before, after, heat) in enumerate(zip(befores.masks, afters.masks, heats, strict=True)):
        made, lost = connections(before, after, *scale), connections(after, before, *scale)
        found: dict[Kind, Sequence[Spot]] = {
            Kind.OPEN: [gap for gap in open_gaps(after, *scale) if not is_dismissed(gap, time)],
            Kind.CLOSED: made.end_to_end,
            Kind.MERGED: made.sideways,
            Kind.LOST: lost.end_to_end + lost.sideways,
            Kind.DOUBT: doubtful_spots(heat, *scale, _MOST_DOUBTS),
        }
        for kind, spots in found.items():
            for spot in sorted(spots, key=lambda spot: -spot.weight)[:_MOST_OF_A_KIND]:
                along = {"T": time, **dict(zip(afters.axes, spot.position, strict=True))}
                position = np.array([along.get(axis, 0) for axis in step.image.grid.sizes], float)
                places.append(Place(kind, position, spot.weight, spot if isinstance(spot, Gap) else None))
    return sorted(places, key=lambda place: -place.weight)


def mask_at(step: "Step", threshold: float) -> np.ndarray:
    """The mask that the step would have at another threshold."""
    return replace(step, settings=step.settings.changed(threshold=threshold)).mask


def reach_of(step: "Step") -> float:
    """The widest gap that is looked for, in the units of the image's spacing."""
    return PLACE_REACH * min(step.image.grid.working_spacing)


def position_text(step: "Step", position: np.ndarray) -> str:
    """The position in the pixels of the whole image, of which the step may cover a part."""
    box, axes = step.image.box, step.image.grid.sizes
    return ", ".join(
        f"{at + (box[axis].start if axis in box else 0):.0f}" for axis, at in zip(axes, position, strict=True)
    )


def slice_position(step: "Step", number: int) -> np.ndarray:
    """The middle of the plane or volume with that place in the flattened `slice_quality`."""
    grid = step.image.grid
    along = dict(zip(grid.stacked, np.unravel_index(number, [grid.sizes[axis] for axis in grid.stacked]), strict=True))
    return np.array([along.get(axis, (length - 1) / 2) for axis, length in grid.sizes.items()])


def _series(step: "Step", array: np.ndarray) -> MaskSeries:
    return MaskSeries.of(step.image.scan.on_grid(array))
