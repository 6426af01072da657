"""What the overlays show of one step. Made on the worker's thread."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

from napari_tta.analysis.agreement import difference
from napari_tta.engine.inspection import Reference

if TYPE_CHECKING:
    from napari_tta.engine.pseudo_breaks import PseudoBreak
    from napari_tta.engine.step import Step

_MOST_DONORS = 40
"""With more pseudo-breaks, their donors would hide the mask."""


class Overlay(StrEnum):
    """The layers that can show a step, from the bottom to the top."""

    HARD_IMAGE = "practice image"
    PROBABILITY = "probability"
    PINNED = "pinned"
    MASK = "mask"
    PSEUDO_LABEL = "pseudo-label"
    HEAT_MAP = "heat map"
    CHANGE = "change"
    DIFFERENCE = "difference"
    ERRORS = "errors"
    BREAKS = "practice gaps"


@dataclass(frozen=True, eq=False)
class Comparisons:
    """What a run's steps are held against, on their grid."""

    reference: Reference | None = None
    pinned: np.ndarray | None = None


@dataclass(frozen=True)
class View:
    """A step, the overlays that are wanted of it, and what it is held against."""

    step: "Step"
    overlays: frozenset[Overlay]
    against: Comparisons

    @property
    def score_key(self) -> Hashable:
        """Equal for views whose ADIC, and heat map if it is wanted, come from the same passes."""
        return self.step.model_key, Overlay.HEAT_MAP in self.overlays


@dataclass(frozen=True, eq=False)
class RenderedStep:
    """The arrays and figures of a view, so that the GUI thread computes nothing."""

    view: View
    arrays: dict[Overlay, np.ndarray]
    """On the step's grid. The pseudo-breaks are lines, (start, direction), each with one of `line_kinds`."""
    line_kinds: list[str]
    breaks: "list[PseudoBreak]"
    is_empty: bool
    quality: float | None
    """None until the step has been scored, as is the verdict."""
    verdict: str | None
    verdict_reason: str
    lacking: frozenset[Overlay]
    """Overlays that have nothing to show for this step, and whose arrays are blank."""
    obeying: np.ndarray | None = None
    """The mask under marks that are newer than its run."""

    @property
    def step(self) -> "Step":
        return self.view.step

    @property
    def mask(self) -> np.ndarray:
        return self.arrays[Overlay.MASK] if self.obeying is None else self.obeying


def render(view: View, *, scored: bool) -> RenderedStep:
    """ADIC, its heat map and the verdict cost more passes, so they are left out unless `scored`."""
    step, against = view.step, view.against

    def against_mask(other: np.ndarray | None) -> np.ndarray | None:
        return None if other is None else difference(other, step.mask, step.card.mask_values[0])

    breaks = step.pseudo_breaks
    lines, kinds = _outlines(breaks, len(step.image.grid.sizes))
    makers = {
        Overlay.MASK: lambda: step.mask,
        Overlay.PROBABILITY: lambda: step.foreground,
        Overlay.CHANGE: lambda: step.change,
        Overlay.HARD_IMAGE: lambda: step.hard_image,
        Overlay.BREAKS: lambda: lines,
        Overlay.HEAT_MAP: lambda: step.heat_map if scored else blank(Overlay.HEAT_MAP, step),
        Overlay.PSEUDO_LABEL: lambda: step.pseudo_label,
        Overlay.PINNED: lambda: against.pinned,
        Overlay.DIFFERENCE: lambda: against_mask(against.pinned),
        Overlay.ERRORS: lambda: against_mask(against.reference.mask_for(step) if against.reference else None),
    }
    made = {overlay: makers[overlay]() for overlay in Overlay if overlay in view.overlays | {Overlay.MASK}}
    arrays = {overlay: blank(overlay, step) if array is None else array for overlay, array in made.items()}
    lacking = frozenset(overlay for overlay, array in made.items() if array is None)
    quality, verdict, reason = (step.quality, step.verdict, step.verdict_reason) if scored else (None, None, "")
    return RenderedStep(view, arrays, kinds, breaks, step.is_empty, quality, verdict, reason, lacking)


def blank(overlay: Overlay, step: "Step") -> np.ndarray:
    shape = tuple(step.image.grid.sizes.values())
    return np.broadcast_to(np.float32("nan"), shape) if overlay is Overlay.HEAT_MAP else np.zeros(shape, np.uint8)


def _outlines(breaks: "list[PseudoBreak]", dimensions: int) -> tuple[np.ndarray, list[str]]:
    """Each donor, a link from it, and then each window, so that the windows are drawn on top."""
    with_donor = breaks if len(breaks) <= _MOST_DONORS else []
    groups = [("donor", _box(found.donor)) for found in with_donor]
    groups += [
        ("donor", [(found.donor.mean(axis=0), (found.window - found.donor).mean(axis=0) / 2)]) for found in with_donor
    ]
    groups += [("bridged" if found.bridged else "broken", _box(found.window)) for found in breaks]
    lines = np.array([line for _, group in groups for line in group]).reshape(-1, 2, dimensions)
    return lines, [kind for kind, group in groups for _ in group]


def _box(corners: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The edges of a rectangle; of a cuboid, those of its section with every slice."""
    *depth, rows, columns = np.flatnonzero(corners[1] > corners[0])
    starts = [corners[0]]
    for axis in depth:
        levels = np.arange(np.ceil(corners[0, axis]), corners[1, axis])
        starts = [np.where(np.arange(corners.shape[1]) == axis, level, corners[0]) for level in levels]
    sides = np.diag(corners[1] - corners[0])[[rows, columns]]
    return [
        (start + far * sides[1 - along], sides[along])
        for start, along, far in itertools.product(starts, (0, 1), (0, 1))
    ]
