"""How the image is fed to the model: the card's few fields that calibration chooses, unless the user states them."""

from functools import partial
from typing import Any, get_args

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QComboBox, QFormLayout

from napari_tta.models.card import ModelCard, Normalization
from napari_tta.models.description import parse_value

_AUTO = "auto"
_FIELDS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "zoom": (
        "Zoom",
        "The image is resized by this factor first. Raise it for thinner structures, and lower it for thicker ones.",
        {_AUTO: None} | {f"{factor:g}": factor for factor in (0.25, 0.5, 0.75, 1, 1.5, 2)},
    ),
    "size": (
        "Input size",
        "If you know the size in pixels that the model was trained at, type it here. It takes the zoom's place.",
        {_AUTO: _AUTO, "native": None} | {str(size): size for size in (256, 384, 512, 1024)},
    ),
    "normalize": (
        "Brightness",
        "How the pixel values are scaled (normalised) for the model. State it only if you know how it was trained.",
        {name: name for name in get_args(Normalization)},
    ),
    "invert": (
        "Invert",
        "Whether dark and bright are swapped, as for dark neurons in a brightfield image.",
        {_AUTO: None, "yes": True, "no": False},
    ),
}


class InputControls(QObject):
    """A list for each of those fields, into which a value can also be typed."""

    edited = Signal(str, object)

    def __init__(self, rows: QFormLayout) -> None:
        super().__init__()
        self.boxes = {name: QComboBox() for name in _FIELDS}
        for name, (title, help, choices) in _FIELDS.items():
            box = self.boxes[name]
            box.addItems(list(choices))
            box.setEditable(name in ("zoom", "size"))
            box.setToolTip(f"<p>{help}</p><p>With auto, the plugin chooses for each image.</p>")
            box.textActivated.connect(partial(self._on_chosen, name))
            rows.addRow(title, box)

    def show_card(self, card: ModelCard) -> None:
        for name, (_, _, choices) in _FIELDS.items():
            value, box = getattr(card, name), self.boxes[name]
            text = next((text for text, one in choices.items() if one == value), str(value))
            if box.findText(text) < 0:
                box.addItem(text)
            box.setCurrentIndex(box.findText(text))

    def _on_chosen(self, name: str, text: str) -> None:
        choices = _FIELDS[name][2]
        self.edited.emit(name, choices[text] if text in choices else parse_value(name, text))
