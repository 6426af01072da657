"""Works the dock through its controls."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_tta.gui.frames import Overlay


class User:
    def __init__(self, viewer, dock, qtbot, monkeypatch):
        self.viewer, self.dock, self.qtbot, self.monkeypatch = viewer, dock, qtbot, monkeypatch
        self.questions = []

    @property
    def message(self):
        return self.dock.status.label.text()

    @property
    def mask(self):
        return self.layer(Overlay.MASK)

    def layer(self, overlay):
        return self.dock.overlays.layers[overlay]

    def wait(self):
        self.qtbot.wait(5)
        self.qtbot.waitUntil(lambda: self.dock.session.is_closed or not self.dock.session.is_busy, timeout=120_000)

    def click(self, button, wait=True):
        self.qtbot.mouseClick(button.native, Qt.MouseButton.LeftButton)
        if wait:
            self.wait()

    def run(self, wait=True):
        self.click(self.dock.run_button, wait)

    def browse(self, checkpoint):
        self.wait()
        self.monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(checkpoint), ""))
        self.click(self.dock.models.browse)

    def set(self, **values):
        for name, value in values.items():
            self.dock.methods.panel.controls[name].editor.value = value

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
        self.click(self.dock.exports.buttons[what])
