"""Keeps napari from crashing after a layer is removed, which the docks do often.

On a removal napari 0.10 sends OpenGL commands without making its canvas's context current. They then reach Qt's own
context, and Mesa crashes at a later draw.
"""

from functools import partial
from weakref import ReferenceType, WeakSet, ref

from napari import Viewer

_guarded: WeakSet[Viewer] = WeakSet()


def guard_layer_removal(viewer: Viewer) -> None:
    """For the viewer's life, since a dock's layers outlast the dock."""
    if viewer not in _guarded:
        _guarded.add(viewer)
        viewer.layers.events.removing.connect(partial(_make_context_current, ref(viewer)))


def _make_context_current(viewer: ReferenceType[Viewer], event: object) -> None:
    # A closing viewer has let go of its window before it clears its layers.
    if (alive := viewer()) and (window := getattr(alive.window, "_qt_window", None)):
        window._qt_viewer.canvas.native.makeCurrent()
