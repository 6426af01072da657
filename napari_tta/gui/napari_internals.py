"""Removing layers, which the docks do often, without a long pause or a crash.

On a removal napari 0.10 sends OpenGL commands without making its canvas's context current. They then reach Qt's own
context, and Mesa crashes at a later draw.
"""

from collections.abc import Iterable
from functools import partial
from weakref import ReferenceType, WeakSet, ref

from napari import Viewer
from napari.components import LayerList
from napari.layers import Layer

_guarded: WeakSet[Viewer] = WeakSet()


def remove_layers(layers: LayerList, unwanted: Iterable[Layer]) -> None:
    """In one batch, because napari collects all garbage after each."""
    if present := [layer for layer in unwanted if layer in layers]:
        with layers.batched_update():
            for layer in present:
                layers.remove(layer)


def guard_layer_removal(viewer: Viewer) -> None:
    """For the viewer's life, since a dock's layers outlast the dock."""
    if viewer not in _guarded:
        _guarded.add(viewer)
        viewer.layers.events.removing.connect(partial(_make_context_current, ref(viewer)))


def _make_context_current(viewer: ReferenceType[Viewer], event: object) -> None:
    # A closing viewer has let go of its window before it clears its layers.
    if (alive := viewer()) and (window := getattr(alive.window, "_qt_window", None)):
        window._qt_viewer.canvas.native.makeCurrent()
