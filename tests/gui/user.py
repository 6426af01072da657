"""Works the dock through its controls."""

from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.jobs.session import State
from tests.samples import vessels

SHORT = {"stage1_iterations": 1, "stage2_iterations": 1, "dropout_passes": 2, "views": 2}
SHORT |= {"window": 10, "key_point_confidence": 0.7, "key_point_share": 0.02, "learning_rate": 0.002}
GAPPED, TRUTH = vessels((64, 80), lines=2)
GAPPED[:32, 36:44] = 38


class User:
    def __init__(self, viewer, dock, qtbot, monkeypatch):
        self.viewer, self.dock, self.qtbot, self.monkeypatch = viewer, dock, qtbot, monkeypatch
        self.questions = []

    @property
    def message(self):
        """The latest message, or else the state."""
        return self.dock.status.message.text() or self.caption

    @property
    def caption(self):
        return self.dock.status.label.text()

    @property
    def result(self):
        return self.dock.session.result

    @property
    def mask(self):
        return self.layer(Overlay.MASK)

    def layer(self, overlay):
        return self.dock.overlays.layers[overlay]

    def watch(self):
        """Have the window painted, as it is for a real user."""
        self.dock.window().setUpdatesEnabled(True)

    def wait(self):
        session = self.dock.session
        for _ in range(2):  # The overlays catch up with an event in the loop's next turn.
            self.qtbot.wait(3)
            self.qtbot.waitUntil(lambda: session.state is State.CLOSED or not session.is_busy, timeout=120_000)

    def click(self, button, wait=True):
        self.qtbot.mouseClick(button.native, Qt.MouseButton.LeftButton)
        if wait:
            self.wait()

    def run(self, wait=True):
        self.click(self.dock.run_button, wait)

    def inspect(self):
        """Open the Inspect dock."""
        self.inspect_dock = self.viewer.window.add_plugin_dock_widget("napari-tta", "Inspect")[1]
        self.wait()
        return self.inspect_dock.inspector

    def open_page(self, page):
        self.inspect_dock.inspector.tabs.setCurrentWidget(page)
        self.wait()

    def click_point(self, plot, index):
        self.watch()  # A plot scales itself as it is painted.
        self.wait()
        box = plot.plotItem.vb
        at = plot.mapFromScene(box.mapViewToScene(QPointF(index, box.viewRect().center().y())))
        self.qtbot.mouseClick(plot.viewport(), Qt.MouseButton.LeftButton, pos=at)
        self.wait()

    def press(self, widget, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.keyClick(widget, key, modifier)
        self.wait()

    def load_settings(self, path):
        self.monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        self.click(self.dock.files.load)

    def save_settings(self, path):
        self.monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (str(path), ""))
        self.click(self.dock.files.save)

    def browse(self, checkpoint):
        self.wait()
        self.monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(checkpoint), ""))
        self.click(self.dock.models.browse)

    def set(self, **values):
        for name, value in values.items():
            self.dock.methods.panel.controls[name].editor.value = value

    def state(self, name, value):
        """Choose or type a value on the Input tab."""
        self.dock.models.input.boxes[name].textActivated.emit(str(value))

    def toggle(self, *overlays):
        for overlay in overlays:
            self.dock.toggles.toggles[overlay].native.click()
        self.wait()

    def scrub(self, index):
        self.dock.timeline.slider.value = index
        self.wait()

    def answer(self, yes):
        def note(box):
            self.questions.append(box.text())
            return QMessageBox.StandardButton.Yes if yes else QMessageBox.StandardButton.No

        self.monkeypatch.setattr(QMessageBox, "exec", note)

    def export(self, what, path, replace=False):
        self.answer(replace)
        self.monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (str(path), ""))
        exports = self.dock.exports
        exports.mask_button.native.click() if what == "Mask" else exports.others[what].trigger()
        self.wait()
