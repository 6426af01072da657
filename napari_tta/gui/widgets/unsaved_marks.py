"""Ask before marks are lost."""

from functools import partial
from typing import Any

from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_tta.gui.layers.marks import is_unsaved
from napari_tta.gui.widgets.basics import agreed, question_box


class UnsavedMarksGuard(QObject):
    """Watches the viewer's window and layers for as long as they live, since marks outlast the docks."""

    def __init__(self, viewer: Viewer, window: QWidget) -> None:
        super().__init__(window)
        self._layers, self._window = viewer.layers, window
        window.installEventFilter(self)
        viewer.layers.events.removed.connect(self._on_removed)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        # A script's own close is not spontaneous, and nobody may be there to answer.
        if not (event and event.type() == QEvent.Type.Close and event.spontaneous()):
            return False
        unsaved = [layer.name for layer in self._layers if is_unsaved(layer)]
        if unsaved and not agreed(self._window, f"“{unsaved[0]}” has strokes that are not saved. Close and lose them?"):
            event.ignore()
            return True
        return False

    def _on_removed(self, event: Any) -> None:
        """napari cannot be kept from removing a layer, so it is put back. The question blocks nothing."""
        if self._window.isVisible() and is_unsaved(event.value):
            box = question_box(self._window, f"“{event.value.name}” has strokes that are not saved. Lose them?")
            box.finished.connect(partial(self._on_answer, box, event.value))
            box.open()

    def _on_answer(self, box: QMessageBox, layer: Layer, answer: int) -> None:
        box.deleteLater()
        if answer != QMessageBox.StandardButton.Yes.value:
            self._layers.append(layer)
