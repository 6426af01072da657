"""The slider, list or check box of one setting, with its help and its value in the paper."""

import math
from typing import Any

from magicgui.widgets import CheckBox, FloatSpinBox, Slider, SpinBox
from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtWidgets import QAbstractSpinBox, QLabel, QSlider, QVBoxLayout, QWidget

from napari_tta.gui.widgets.basics import aside, combo, row
from napari_tta.methods.settings import SettingInfo

_POSITIONS = 200
_MOST_SLID = 5000
"""Larger whole numbers, such as seeds, can still be typed."""


def title_of(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("Stage1", "Stage 1").replace("Stage2", "Stage 2")


class SettingControl(QWidget):
    """The title and the editor of one setting."""

    changed = Signal()

    def __init__(self, name: str, about: SettingInfo) -> None:
        super().__init__()
        self._about = about
        title = title_of(name)
        paper = aside(QLabel(f"paper: {about.paper_text}" if about.published else ""))
        source = "The paper gives this value." if about.published else "The paper gives no value; this one is ours."
        self.setToolTip(f"<p>{about.help}</p><p>Paper preset: {about.paper_text}. {source}</p><p><tt>{name}</tt></p>")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 2)
        layout.setSpacing(0)
        self.editor: Any
        if about.choices:
            self.editor = combo(list(about.choices), "")
            self.editor.native.installEventFilter(self)
            layout.addWidget(row(QLabel(title), paper, stretch=0))
            layout.addWidget(self.editor.native)
        elif about.low is None or about.high is None:
            self.editor = CheckBox(text=title)
            layout.addWidget(row(self.editor, paper, stretch=0))
        else:
            self._add_slider(about.low, about.high)
            layout.addWidget(row(QLabel(title), paper, stretch=0))
            layout.addWidget(row(self.slider, self.editor, stretch=0))
        self.editor.changed.connect(lambda: self.changed.emit())

    @property
    def value(self) -> Any:
        return self.editor.value

    @value.setter
    def value(self, value: Any) -> None:
        self.editor.value = value

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """The wheel scrolls the list of settings, and never changes one that happens to pass under the pointer."""
        if event and event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False

    def _add_slider(self, low: float, high: float) -> None:
        """The number box holds the value, exactly; the slider only moves it."""
        if isinstance(self._about.paper, int):
            self.editor = SpinBox(min=int(low), max=int(high), step=1)
            self.slider = Slider(min=int(low), max=min(int(high), _MOST_SLID), readout=False)
        else:
            self.editor = FloatSpinBox(min=low, max=high, step=None)
            # Enough for the lowest value, which must not round to zero.
            self.editor.native.setDecimals(max(6, math.ceil(-math.log10(low))) if self._about.logarithmic else 3)
            self.editor.native.setRange(low, high)
            self.slider = Slider(min=0, max=_POSITIONS, readout=False)
        self.editor.native.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self.editor.native.setKeyboardTracking(False)
        self.editor.native.setFixedWidth(76)
        self.slider.changed.connect(self._on_slid)
        self.editor.changed.connect(self._move_slider)
        for control in (self.editor.native, self.slider.native.findChild(QSlider)):
            control.installEventFilter(self)
        self._move_slider()

    def _scaled(self, value: float) -> float:
        return math.log(value) if self._about.logarithmic else value

    def _on_slid(self, position: int) -> None:
        if isinstance(self.editor, SpinBox):
            self.value = position
            return
        low, high = self._scaled(self.editor.min), self._scaled(self.editor.max)
        value = low + (high - low) * position / _POSITIONS
        rounded = float(f"{math.exp(value):.2g}" if self._about.logarithmic else f"{value:.3g}")
        self.value = min(max(rounded, self.editor.min), self.editor.max)

    def _move_slider(self) -> None:
        low, high, value = map(self._scaled, (self.editor.min, self.editor.max, self.value))
        position = value if isinstance(self.editor, SpinBox) else _POSITIONS * (value - low) / (high - low)
        with self.slider.changed.blocked():
            self.slider.value = round(min(position, self.slider.max))
