"""The Inspect dock: it follows the viewer's Adapt dock, whenever there is one."""

from typing import Any

import napari
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_tta.gui.adapt.dock import AdaptDock, dock_opened, open_adapt_dock
from napari_tta.gui.inspect.inspector import Inspector
from napari_tta.gui.widgets.basics import Dock, button, form, plain_label


class InspectDock(Dock):
    """Holds an `Inspector` while the Adapt dock is open."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.inspector: Inspector | None = None
        self.open_adapt = button("Open Adapt", "Open the dock that makes a run.", self._open_adapt)
        self._waiting = QWidget()
        rows = form(self._waiting)
        rows.addRow(plain_label("This dock shows the run of the Adapt dock, which is closed."))
        rows.addRow(self.open_adapt.native)
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(6, 2, 6, 2)
        self._layout.addWidget(self._waiting)
        dock_opened.connect(self._on_dock_opened)
        self._follow(open_adapt_dock(self.viewer))

    def on_closed(self) -> None:
        dock_opened.disconnect(self._on_dock_opened)
        self._let_go()

    def _open_adapt(self) -> None:
        self.viewer.window.add_plugin_dock_widget("napari-tta", "Adapt")

    def _on_dock_opened(self, event: Any) -> None:
        self._follow(event.dock)

    def _follow(self, widget: object) -> None:
        if self.inspector is None and isinstance(widget, AdaptDock) and widget.viewer is self.viewer:
            self.inspector = Inspector(widget)
            self._layout.addWidget(self.inspector, 1)
            self._waiting.hide()
            widget.session.closed.connect(self._let_go)

    def _let_go(self) -> None:
        if inspector := self.inspector:
            self.inspector = None
            inspector.session.closed.disconnect(self._let_go)
            inspector.release()
            inspector.hide()
            inspector.deleteLater()
            self._waiting.show()
