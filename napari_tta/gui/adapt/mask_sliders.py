"""The few sliders that visibly change a mask, under plain names. Each is a setting, and needs no new iteration."""

from functools import partial
from typing import NamedTuple

from magicgui.widgets import Slider
from qtpy.QtWidgets import QLabel, QWidget

from napari_tta.gui.adapt.method_panel import MethodPanel
from napari_tta.gui.widgets.basics import form, row


class _Scale(NamedTuple):
    """A slider's title, help and range. Its setting is `offset + step * position`."""

    title: str
    help: str
    low: int
    high: int
    offset: float = 0
    step: float = 1


_SCALES = {
    "threshold": _Scale(
        "Sensitivity", "Raise it to take in fainter structures, lower it to keep only sure ones.", 1, 99, 1, -0.01
    ),
    "min_size": _Scale("Remove specks", "Raise it to remove larger separate pieces. It counts pixels.", 0, 500),
    "longest_gap": _Scale("Join gaps", "Raise it to join pieces across longer faint gaps. It counts pixels.", 0, 50),
}


class MaskSliders(QWidget):
    """A row for each of those settings that the chosen method has. It follows the method's own controls."""

    def __init__(self, methods: MethodPanel) -> None:
        super().__init__()
        self._methods, self._rows = methods, form(self)
        self.sliders = {name: Slider(min=one.low, max=one.high, readout=False) for name, one in _SCALES.items()}
        self._readouts = {name: QLabel() for name in _SCALES}
        for name, scale in _SCALES.items():
            self._readouts[name].setFixedWidth(28)
            line = row(self.sliders[name], self._readouts[name], stretch=0)
            line.setToolTip(f"<p>{scale.help}</p><p>It sets <tt>{name}</tt>.</p>")
            self._rows.addRow(scale.title, line)
            self.sliders[name].changed.connect(partial(self._on_slid, name))
        methods.changed.connect(self._follow)
        self._follow()

    def _on_slid(self, name: str, position: int) -> None:
        self._methods.panel.set(**{name: round(_SCALES[name].offset + _SCALES[name].step * position, 2)})

    def _follow(self) -> None:
        for line, (name, scale) in enumerate(_SCALES.items()):
            value, slider = getattr(self._methods.settings, name, None), self.sliders[name]
            self._rows.setRowVisible(line, value is not None)
            with slider.changed.blocked():
                slider.value = scale.low if value is None else round((value - scale.offset) / scale.step)
            self._readouts[name].setText(str(slider.value))
