"""The dock's choices to and from the file that `napari-tta adapt --settings` takes."""

from pathlib import Path

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFileDialog

from napari_tta.engine.settings_file import SettingsFile
from napari_tta.errors import NeedsTrust, TTAError
from napari_tta.gui.adapt.export_panel import ExportPanel
from napari_tta.gui.adapt.exports import Export
from napari_tta.gui.adapt.image_panel import ImagePanel
from napari_tta.gui.adapt.method_panel import MethodPanel
from napari_tta.gui.adapt.model_panel import ModelPanel
from napari_tta.gui.widgets.basics import button, trusted


class SettingsFiles(QObject):
    """The Load and Save buttons."""

    loaded = Signal()
    told = Signal(str)
    failed = Signal(str)

    def __init__(self, models: ModelPanel, images: ImagePanel, methods: MethodPanel, exports: ExportPanel) -> None:
        super().__init__()
        self._models, self._images, self._methods, self._exports = models, images, methods, exports
        self.load = button("Load…", "Take the method, its settings, card changes and axes from a file.", self._load)
        self.save = button("Save…", "Save them in a file, which `napari-tta adapt --settings` takes too.", self._save)

    def _save(self) -> None:
        file = SettingsFile(
            method=self._methods.method.value,
            settings=self._methods.settings.model_dump(),
            card=self._models.choice.card,
            axes=self._images.file_axes,
            channel=self._images.channel.value,
        )
        self._exports.save(Export("settings.json", (".json",), file.write))

    def _load(self) -> None:
        chosen, _ = QFileDialog.getOpenFileName(self.load.native, "Load settings", "", "Settings (*.json)")
        if not chosen:
            return
        try:
            file = SettingsFile.read(Path(chosen))
            settings = file.resolved()
        except TTAError as error:
            self.failed.emit(str(error))
            return
        try:
            file.check_trust(False)
        except NeedsTrust as doubt:
            if not trusted(self.load.native, doubt):
                self.told.emit(f"Not loaded: {doubt.reason}.")
                return
        self._models.replace_changes((file.assumed_card(model) if (model := self._models.model) else {}) | file.card)
        self._images.file_axes = file.axes
        self._images.choose_channel(file.channel)
        self._methods.adopt(file.method, settings)
        self.told.emit(f"Loaded {Path(chosen).name}.")
        self.loaded.emit()
