"""A toggle for each overlay, with its legend and its figures."""

from functools import partial

from magicgui.widgets import CheckBox
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_tta.gui.jobs.rendering import Overlay, RenderedStep
from napari_tta.gui.layers.styles import CHANGE_COLOURS, HEAT_COLOURS, LINE_COLOURS
from napari_tta.gui.widgets.basics import legend, row

_HELP = {
    Overlay.MASK: "The segmentation. You can paint on it: your edits are kept and exported.",
    Overlay.PROBABILITY: "The probability of any class but the background.",
    Overlay.HARD_IMAGE: "What the student saw: the network's input, with this step's pseudo-breaks faded out.",
    Overlay.CHANGE: "What this step has gained and lost against the unadapted model.",
    Overlay.BREAKS: "TopoTTA's stage 2: each window that was faded, its donor, and whether the student bridged it.",
    Overlay.HEAT_MAP: "Where passes with dropout agree. ADIC, from 0 to 1, estimates quality without a label.",
}


class OverlayPanel(QWidget):
    """The check boxes of the overlays."""

    toggled = Signal(object, bool)

    def __init__(self) -> None:
        super().__init__()
        self.toggles = {
            overlay: CheckBox(text=overlay[0].upper() + overlay[1:], tooltip=_HELP[overlay]) for overlay in _HELP
        }
        self.legends = {overlay: QLabel() for overlay in (Overlay.CHANGE, Overlay.BREAKS, Overlay.HEAT_MAP)}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(1, 1)
        grid.addWidget(row(*(toggle for key, toggle in self.toggles.items() if key not in self.legends)), 0, 0, 1, 2)
        for line, (overlay, label) in enumerate(self.legends.items(), start=1):
            grid.addWidget(self.toggles[overlay].native, line, 0)
            grid.addWidget(label, line, 1)
        for overlay, toggle in self.toggles.items():
            toggle.native.toggled.connect(partial(self.toggled.emit, overlay))
        self.show_frame(None)

    def show_frame(self, frame: RenderedStep | None) -> None:
        breaks = frame.breaks if frame else []
        bridged = sum(found.bridged for found in breaks)
        counts = {"bridged": f"{bridged} ", "broken": f"{len(breaks) - bridged} "}
        lines = legend({counts.get(name, "") + name: colour for name, colour in LINE_COLOURS.items()})
        self.legends[Overlay.BREAKS].setText(lines if breaks else "none in this step" if frame else "")
        is_binary = frame is None or frame.step.card.classes == 2
        self.legends[Overlay.CHANGE].setText(legend(dict(list(CHANGE_COLOURS.items())[: 2 if is_binary else 3])))
        score = "" if frame is None else "…" if frame.quality is None else f"{frame.quality:.3f}"
        heat = legend({name: HEAT_COLOURS[name] for name in ("doubtful", "sure")})
        self.legends[Overlay.HEAT_MAP].setText(
            "nothing found" if frame and frame.is_empty else f"{heat} <b>{score}</b>"
        )
