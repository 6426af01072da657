"""A step's scores, and how its mask differs from another. The docks import this, so it loads no torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_tta.analysis.distance import hd95
from napari_tta.analysis.overlap import cl_dice, dice
from napari_tta.analysis.topology import betti_error, betti_numbers

if TYPE_CHECKING:
    from napari_tta.engine.step import Step

GAINED, LOST = 1, 2


class Score(StrEnum):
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


@dataclass(frozen=True, eq=False)
class Reference:
    """Labels on a step's grid, perhaps lazy."""

    labels: Any

    def mask_for(self, step: "Step") -> np.ndarray:
        """To a model with one structure, every label is that structure, as the 255 of a PNG is."""
        labels, values = np.asarray(self.labels), step.workspace.network.card.mask_values
        return np.where(np.isin(labels, (0, values[0])), *values) if len(values) == 2 else labels


@dataclass(frozen=True)
class Space:
    """Where topology and distances make sense: at one time, and along the axes that are more than a pixel long."""

    shape: tuple[int, ...]
    axes: list[int]
    spacing: np.ndarray

    @classmethod
    def of(cls, step: "Step") -> "Space":
        sizes, spacing = step.workspace.grid.sizes, step.workspace.scan.spacing
        seen = step.workspace.grid.seen
        names = [axis for axis, length in sizes.items() if axis in seen or (axis != "T" and length > 1)]
        steps = [spacing.get(axis, spacing.get("X", 1.0)) for axis in names]
        return cls(tuple(sizes.values()), [list(sizes).index(axis) for axis in names], np.array(steps))

    def indices(self) -> Iterator[tuple[Any, ...]]:
        """Of each plane or volume in an array on the step's grid."""
        for place in np.ndindex(*(1 if axis in self.axes else length for axis, length in enumerate(self.shape))):
            yield tuple(slice(None) if axis in self.axes else at for axis, at in enumerate(place))


def foreground_of(step: "Step") -> np.ndarray:
    return step.mask != step.workspace.network.card.mask_values[0]


def difference(before: np.ndarray, after: np.ndarray, background: int) -> np.ndarray:
    """1 where foreground was gained, 2 where it was lost, 3 where its class changed."""
    gained, lost = (after != background).view(np.uint8), (before != background).view(np.uint8)
    return (before != after) * (GAINED * gained + LOST * lost)


def scores_of(step: "Step", reference: Reference | None) -> Scores:
    """Components and loops are those of all classes together, and add up over time."""
    foreground, space = foreground_of(step), Space.of(step)
    components, loops = np.sum([betti_numbers(foreground[index])[:2] for index in space.indices()], axis=0)
    scores = {
        Score.ADIC: step.quality,
        Score.LOSS: np.nan if step.loss is None else step.loss,
        Score.COMPONENTS: float(components),
        Score.LOOPS: float(loops),
        Score.FOREGROUND: 100 * float(foreground.mean()),
    }
    return scores | _agreement(step, reference.mask_for(step), space) if reference else scores


def _agreement(step: "Step", truth: np.ndarray, space: Space) -> Scores:
    """Averaged over the classes and over time."""
    rows = []
    for index in space.indices():
        for value in step.workspace.network.card.mask_values[1:]:
            pair = step.mask[index] == value, truth[index] == value
            rows.append([dice(*pair), cl_dice(*pair), betti_error(*pair), hd95(*pair, list(space.spacing))])
    return dict(zip(AGAINST_REFERENCE, np.mean(rows, axis=0).tolist(), strict=True))


def position_text(step: "Step", position: np.ndarray) -> str:
    """In the pixels of the whole image, of which the step may cover a part."""
    box, axes = step.workspace.subject.box, step.workspace.grid.sizes
    return ", ".join(
        f"{at + (box[axis].start if axis in box else 0):.0f}" for axis, at in zip(axes, position, strict=True)
    )


def slice_position(step: "Step", number: int) -> np.ndarray:
    """The middle of the plane or volume with that place in the flattened `slice_quality`."""
    grid = step.workspace.grid
    along = dict(zip(grid.stacked, np.unravel_index(number, [grid.sizes[axis] for axis in grid.stacked]), strict=True))
    return np.array([along.get(axis, (length - 1) / 2) for axis, length in grid.sizes.items()])
