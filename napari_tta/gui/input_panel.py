"""The choice of model and image, and how the image is prepared for the model."""

from pathlib import Path
from typing import Any, get_args

from magicgui.widgets import LineEdit, SpinBox
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFileDialog, QFormLayout, QLabel, QWidget

from napari_tta.errors import TTAError
from napari_tta.gui.layer_image import LayerImage
from napari_tta.gui.overlays import is_overlay
from napari_tta.gui.widgets import button, combo, form, plain_label, row, scrolling
from napari_tta.models.bundled import bundled_models
from napari_tta.models.card import MAX_SIZE, ModelCard, Normalization

_CHECKPOINTS = "Checkpoints (*.safetensors *.pt *.pth *.ckpt);;All files (*)"


class InputPanel(QObject):
    model_chosen = Signal(str)
    changed = Signal()

    def __init__(self, viewer: ViewerModel, rows: QFormLayout) -> None:
        super().__init__()
        self._viewer = viewer
        self._card: ModelCard | None = None
        self._models = [(f"{name} (bundled)", name) for name in bundled_models()]
        self.model = combo(lambda _: self._models, "A bundled model, or a checkpoint of your own.")
        self.browse = button("Browse…", "Choose a checkpoint.", self._browse)
        self.layer = combo(lambda _: [(layer.name, layer) for layer in self._images()], "The image to segment.")
        self.size = SpinBox(min=0, max=MAX_SIZE, step=32, tooltip="The size at which the model was trained, per axis.")
        self.size.native.setSpecialValueText("native")
        self.normalize = combo(get_args(Normalization), "How intensities were scaled when the model was trained.")
        self.axes = LineEdit(tooltip="A letter of TZYXC for each axis of the layer. Leave it empty to take the guess.")
        self.about = plain_label()
        rows.addRow("Model", row(self.model, self.browse, stretch=0))
        rows.addRow("Input size", row(self.size, QLabel("Normalise"), self.normalize, stretch=2))
        rows.addRow("Image", row(self.layer, QLabel("Axes"), self.axes, stretch=0))
        self.axes.native.setFixedWidth(56)
        page = QWidget()
        form(page).addRow(self.about)
        self.page = scrolling(page)

        self.model.changed.connect(self._on_model)
        self.layer.changed.connect(self._on_layer)
        for control in (self.size, self.normalize, self.axes):
            control.changed.connect(lambda: self.changed.emit())
        for event in self._layer_events():
            event.connect(self._on_layers)

    @property
    def card_changes(self) -> dict[str, Any]:
        if self._card is None:
            return {}
        shown = {"size": self.size.value or "native", "normalize": self.normalize.value}
        own = {"size": self._card.size or "native", "normalize": self._card.normalize}
        return {key: value for key, value in shown.items() if value != own[key]}

    def choose_checkpoint(self, path: Path) -> None:
        if str(path) not in self.model.choices:
            self._models.append((path.name, str(path)))
            self.model.reset_choices()
        if self.model.value == str(path):
            self._on_model()
        self.model.value = str(path)

    def show_card(self, source: str, card: ModelCard) -> None:
        if source != self.model.value:
            return
        self._card = card
        self.size.value, self.normalize.value = card.size or 0, card.normalize
        self.size.enabled = self.normalize.enabled = True
        facts = f"{card.architecture}, {card.dimensions}D, {card.channels} channels in, {card.classes} classes."
        self.about.setText("\n\n".join(filter(None, [facts, card.description, card.credit, card.licence])))
        self._show_guess()

    def close(self) -> None:
        for event in self._layer_events():
            event.disconnect(self._on_layers)

    def _layer_events(self) -> list[Any]:
        events = self._viewer.layers.events
        return [events.inserted, events.removed, events.renamed]

    def _images(self) -> list[Image]:
        return [layer for layer in self._viewer.layers if isinstance(layer, Image) and not is_overlay(layer)]

    def _browse(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self.model.native, "Choose a checkpoint", "", _CHECKPOINTS)
        if path:
            self.choose_checkpoint(Path(path))

    def _on_model(self) -> None:
        self._card = None
        self.size.enabled = self.normalize.enabled = False
        self.about.clear()
        self.model_chosen.emit(self.model.value)

    def _on_layers(self, event: Any) -> None:
        self.layer.reset_choices()
        if event.type == "inserted" and event.value in self._images():
            self.layer.value = event.value

    def _on_layer(self) -> None:
        self.axes.value = ""
        self._show_guess()
        self.changed.emit()

    def _show_guess(self) -> None:
        try:
            channels = self._card.channels if self._card else 1
            guess = LayerImage.from_layer(self.layer.value).guessed_axes(channels) if self.layer.value else ""
        except TTAError:
            guess = "?"  # Run will say why.
        self.axes.native.setPlaceholderText(guess)
