"""The controls of one method's settings, made from their descriptions."""

from functools import partial
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtGui import QColor, QPalette
from qtpy.QtWidgets import QVBoxLayout, QWidget
from superqt import QCollapsible

from napari_tta.gui.widgets.setting_control import SettingControl
from napari_tta.methods.settings import DISPLAY, Settings

SHOWN_ELSEWHERE = "continual"


class SettingsPanel(QWidget):
    """A section of controls for each group of settings."""

    changed = Signal(str)

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.controls: dict[str, SettingControl] = {}
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        descriptions = settings.descriptions()
        stages = [stage for stage in settings.stages if stage.count_setting]
        for group in dict.fromkeys([*stages, DISPLAY, *(about.group for about in descriptions.values())]):
            section: Any = QCollapsible(group.title)
            # Its arrows take the palette's colour, which napari's themes leave black.
            section.setPalette(QPalette(QColor("#808080"), QColor("#404040")))
            section.setExpandedIcon("▼")
            section.setCollapsedIcon("▶")
            section.layout().setContentsMargins(0, 0, 0, 2)
            section.content().layout().setSpacing(2)
            section.content().layout().setContentsMargins(2, 2, 2, 0)
            for name, about in descriptions.items():
                if about.group == group and name != SHOWN_ELSEWHERE:
                    control = self.controls[name] = SettingControl(name, about)
                    control.value = getattr(settings, name)
                    control.changed.connect(partial(self._on_edited, name))
                    section.addWidget(control)
            if group in stages:
                section.expand(animate=False)
            layout.addWidget(section)
        layout.addStretch()

    def set(self, **values: Any) -> None:
        before, self.settings = self.settings, self.settings.changed(**values)
        for name in values:
            if name in self.controls:
                self.controls[name].blockSignals(True)
                self.controls[name].value = getattr(self.settings, name)
                self.controls[name].blockSignals(False)
        for name in values:
            if getattr(before, name) != getattr(self.settings, name):
                self.changed.emit(name)

    def _on_edited(self, name: str) -> None:
        """Stating one setting may switch another off, as it does in Python."""
        alone, kind = {name: self.controls[name].value}, type(self.settings)
        self.set(**{key: value for key, value in kind.of(**alone) if value != getattr(kind(), key)} | alone)
