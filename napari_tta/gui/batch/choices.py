"""The model and the settings that the Batch dock takes from the Adapt dock."""

from pathlib import Path

import napari
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

from napari_tta.batch.spec import AdapterSpec
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.gui.adapt.dock import AdaptDock, open_adapt_dock
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.settings import as_text

_MOST_CHANGES_NAMED = 4


def show_adapt_dock(viewer: napari.Viewer, beside: QWidget) -> None:
    dock = open_adapt_dock(viewer) or viewer.window.add_plugin_dock_widget("napari-tta", "Adapt")[1]
    bring_forward(dock, tabbed_with=beside)


def bring_forward(widget: QWidget, tabbed_with: QWidget) -> None:
    """As a tab, because a laptop's screen has no room for one dock above the other."""
    front, back = widget.parent(), tabbed_with.parent()
    if isinstance(front, QDockWidget) and isinstance(back, QDockWidget):
        window = back.parent()
        front.show()
        if (
            isinstance(window, QMainWindow)
            and not (front.isFloating() or back.isFloating())
            and window.dockWidgetArea(front) == window.dockWidgetArea(back)
            and front not in window.tabifiedDockWidgets(back)
        ):
            window.tabifyDockWidget(back, front)
        front.raise_()


def spec_of(dock: AdaptDock) -> AdapterSpec:
    model, methods, images = dock.models.choice, dock.methods, dock.images
    settings = SettingsFile.from_nearest_preset(
        methods.method.value, methods.settings, card=model.card, axes=images.file_axes, channel=images.channel.value
    )
    return AdapterSpec(model.source, settings, trust=model.trust, device=model.device)


def described(spec: AdapterSpec) -> str:
    chosen, settings = spec.settings, spec.settings.resolved()
    card = [f"{key} {value}" for key, value in chosen.card.items()]
    changes = [f"{name.replace('_', ' ')} {as_text(value)}" for name, value in chosen.settings.items()]
    method = [METHODS[chosen.method].title, f"{chosen.preset} preset", *_first_few(changes)]
    model = [Path(spec.model).name, *_first_few(card), *([f"axes {chosen.axes}"] if chosen.axes else [])]
    model += [] if chosen.channel is None else [f"channel {chosen.channel}"]
    start = "builds on the earlier ones" if settings.is_continual else "starts afresh"
    return f"Model: {', '.join(model)}\nMethod: {', '.join(method)}\nEach image {start}."


def _first_few(changes: list[str]) -> list[str]:
    more = len(changes) - _MOST_CHANGES_NAMED
    return changes[:_MOST_CHANGES_NAMED] + [f"and {more} more"] * (more > 0)
