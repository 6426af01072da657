"""The choice of method, preset and starting point, and the settings that go with them."""

from typing import Any, get_args

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_tta.gui.widgets.basics import combo, row, scrolling
from napari_tta.gui.widgets.settings_panel import SettingsPanel
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.settings import DISPLAY, LearningSettings, Preset, Settings
from napari_tta.methods.topotta.settings import TopoTTASettings

_CUSTOM = "custom"


class MethodPanel(QObject):
    """The rows that choose a method and a preset, and a page of settings for each method."""

    changed = Signal()
    display_changed = Signal(dict)
    tuned = Signal()
    """A setting has changed that needs new iterations."""

    def __init__(self, rows: QFormLayout) -> None:
        super().__init__()
        self.method = combo(
            [(entry.title, name) for name, entry in METHODS.items()],
            "How the model learns from the image. TopoTTA suits vessels and neurons, and TEGDA several classes.",
        )
        self.preset = combo(
            [*get_args(Preset), _CUSTOM], "default: our best settings. paper: those of the method's authors."
        )
        self.preset.native.view().setRowHidden(len(get_args(Preset)), True)
        self.preset.native.setFixedWidth(96)
        self.continual = combo(
            [("starts afresh", False), ("builds on earlier images", True)],
            "Whether the model keeps what it learned (continual). No image ever builds on its own earlier runs.",
        )
        self._rows = rows
        self.page = scrolling(QWidget())
        self._panels: dict[str, SettingsPanel] = {}
        rows.addRow(row(self.method, self.preset, stretch=0))
        rows.addRow("New image", self.continual.native)
        self._suggested: str | None = self.method.value
        """None once the user has chosen another."""
        self.method.changed.connect(self._on_method)
        self.preset.changed.connect(self._on_preset)
        self.continual.changed.connect(lambda value: self.panel.set(continual=value))
        self._on_method()

    @property
    def panel(self) -> SettingsPanel:
        return self._panels[self.method.value]

    @property
    def settings(self) -> Settings:
        return self.panel.settings

    @property
    def makes_practice_gaps(self) -> bool:
        return isinstance(self.settings, TopoTTASettings)

    def adopt(self, method: str, settings: Settings) -> None:
        """All at once and with one signal, so that no run starts with half of them."""
        self.blockSignals(True)
        self._suggested, self.method.value = None, method
        self.panel.set(**settings.model_dump())
        self.blockSignals(False)
        self.changed.emit()

    def suggest(self, classes: int) -> None:
        """The method that suits a model, unless the user has chosen one."""
        if self._suggested:
            self._suggested = self.method.value = "topotta" if classes == 2 else "tegda"

    def _on_method(self) -> None:
        """Each method keeps its own values."""
        if self.method.value != self._suggested:
            self._suggested = None
        if self.method.value not in self._panels:
            self._panels[self.method.value] = SettingsPanel(METHODS[self.method.value].settings())
            self.panel.changed.connect(self._on_setting)
        self.page.takeWidget()
        self.page.setWidget(self.panel)
        self.changed.emit()
        self._reflect()

    def _on_preset(self, preset: str) -> None:
        if preset != _CUSTOM:
            self.panel.set(**self.settings.of(preset).model_dump())

    def _on_setting(self, name: str) -> None:
        self.changed.emit()
        if self.settings.descriptions()[name].group == DISPLAY:
            self.display_changed.emit({name: getattr(self.settings, name)})
        else:
            self.tuned.emit()
        self._reflect()

    def _reflect(self) -> None:
        presets: list[Any] = [name for name in get_args(Preset) if self.settings.of(name) == self.settings]
        with self.preset.changed.blocked(), self.continual.changed.blocked():
            self.preset.value = [*presets, _CUSTOM][0]
            self.continual.value = self.settings.is_continual
        self._rows.setRowVisible(self.continual.native, isinstance(self.settings, LearningSettings))
