"""A run, and the step of it that is on show, each tied to the image, model and settings that made it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_tta.gui.jobs.rendering import RenderedStep
from napari_tta.gui.jobs.request import Request
from napari_tta.gui.layers.anchor import Anchor

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.run import Run


@dataclass(frozen=True, eq=False)
class OpenRun:
    """A run with the request that it answers, its adapter, and its place in the viewer."""

    request: Request
    adapter: "Adapter"
    run: "Run"
    anchor: Anchor


@dataclass(frozen=True, eq=False)
class Result(RenderedStep, OpenRun):
    """What is on show: one step of a run, as arrays. Overlays, captions, Inspect and exports read only this."""
