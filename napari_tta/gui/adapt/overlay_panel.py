"""A toggle for each overlay, with its legend and its figures."""

from functools import partial

from magicgui.widgets import CheckBox
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_tta.gui.jobs.rendering import Overlay, RenderedStep
from napari_tta.gui.layers.styles import CHANGE_COLOURS, HEAT_COLOURS, LINE_COLOURS, class_colours
from napari_tta.gui.widgets.basics import aside, colour_bar, legend, plain_label, rich_label

_MOST_CLASSES_NAMED = 8
_TOGGLES = {
    Overlay.MASK: ("Mask", "The structures that the model found. Painting on it makes marks."),
    Overlay.HEAT_MAP: (
        "Heat map",
        "Where the model is unsure. The number, ADIC, sums that up for the whole mask, from 0 (unsure) to 1 (sure).",
    ),
    Overlay.CHANGE: ("Change", "What this step has gained and lost against the model as it came."),
    Overlay.PROBABILITY: ("Probability", "How likely each pixel is to belong to a structure."),
    Overlay.BREAKS: ("Practice gaps", "The paper's pseudo-breaks, each linked to the background that hid it."),
    Overlay.HARD_IMAGE: ("Practice image", "The paper's hard sample: the image with this step's practice gaps in it."),
}
_OF_PRACTICE = (Overlay.BREAKS, Overlay.HARD_IMAGE)
PRACTICE_GAPS = "TopoTTA hides bits of structure on purpose, to practise mending them. They are no faults of your mask."


class OverlayPanel(QWidget):
    """The check boxes of the overlays. Each one's legend shows while it is on."""

    toggled = Signal(object, bool)

    def __init__(self) -> None:
        super().__init__()
        self.toggles = {overlay: CheckBox(text=text, tooltip=help) for overlay, (text, help) in _TOGGLES.items()}
        self.legends = {overlay: rich_label() for overlay in _TOGGLES}
        self._about_practice = aside(plain_label(PRACTICE_GAPS))
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(1, 1)
        for line, (overlay, toggle) in enumerate(self.toggles.items()):
            grid.addWidget(toggle.native, line, 0)
            grid.addWidget(self.legends[overlay], line, 1)
            toggle.native.toggled.connect(partial(self._on_toggled, overlay))
            self._on_toggled(overlay, False)
        grid.addWidget(self._about_practice, len(self.toggles), 0, 1, 2)

    def offer_practice(self, offered: bool) -> None:
        for overlay in _OF_PRACTICE:
            self.toggles[overlay].value &= offered
            self.toggles[overlay].native.setVisible(offered)

    def describe(self, shown: RenderedStep | None) -> None:
        texts = _legends(shown) if shown else {}
        for overlay, label in self.legends.items():
            label.setText(texts.get(overlay, ""))

    def _on_toggled(self, overlay: Overlay, visible: bool) -> None:
        self.legends[overlay].setVisible(visible)
        self._about_practice.setVisible(any(self.toggles[one].value for one in _OF_PRACTICE))
        self.toggled.emit(overlay, visible)


def _legends(shown: RenderedStep) -> dict[Overlay, str]:
    card, mended = shown.step.card, sum(one.bridged for one in shown.breaks)
    values = card.mask_values
    names = card.class_names or ["", *(["structure"] if card.classes == 2 else (f"class {one}" for one in values[1:]))]
    classes = list(zip(names[1:], class_colours(values).values(), strict=True))
    gaps = [
        (f"{mended} mended", LINE_COLOURS["bridged"]),
        (f"{len(shown.breaks) - mended} not yet", LINE_COLOURS["broken"]),
    ]
    score = "…" if shown.quality is None else f"{shown.quality:.3f}"
    return {
        Overlay.MASK: legend(classes[:_MOST_CLASSES_NAMED]) + "…" * (len(classes) > _MOST_CLASSES_NAMED),
        Overlay.HEAT_MAP: "nothing found"
        if shown.is_empty
        else f"unsure {colour_bar(HEAT_COLOURS)} sure <b>{score}</b>",
        Overlay.CHANGE: legend(list(CHANGE_COLOURS.items())[: min(card.classes, 3)]),
        Overlay.BREAKS: legend(gaps) if shown.breaks else "none in this step",
    }
