"""The choice of model, and the user's changes to its card."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from magicgui.widgets import SpinBox
from napari.layers import Image
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFileDialog, QFormLayout

from napari_tta.errors import NeedsTrust
from napari_tta.gui.adapt.card_editor import CardEditor
from napari_tta.gui.adapt.recent_models import recent_models, remember_model
from napari_tta.gui.jobs.request import ModelChoice
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.layers.appearance import looks_like_fundus
from napari_tta.gui.widgets.basics import agreed, button, combo, row, trusted
from napari_tta.models.bundled import bundled_models
from napari_tta.models.card import MAX_SIZE, MIN_SIZE, Normalization
from napari_tta.models.description import CardFact, facts_of, summary_of
from napari_tta.models.sources.card_file import card_path, write_card

if TYPE_CHECKING:
    from napari_tta.models.model import Model

_CHECKPOINTS = "Checkpoints (*.safetensors *.pt *.pth *.ckpt *.pkl);;All files (*)"
_BUNDLED_FOR = {"fundus": "retina", "neurites": "neurons"}
_BY_CHANNEL = "by channel"
_NO_CARD = "This checkpoint has no model card: set the size and normalisation it was trained with, and see Model card."


class ModelPanel(QObject):
    """The rows that choose a model, and the editor of its card."""

    told = Signal(str)
    changed = Signal()
    """The choice is another, and is being loaded."""
    loaded = Signal()

    def __init__(self, session: Session, rows: QFormLayout, details: QFormLayout) -> None:
        super().__init__()
        self._session = session
        self.model: Model | None = None
        self._sources = [(f"{name} ({_BUNDLED_FOR[name]})", name) for name in bundled_models()]
        for path in recent_models():
            self._offer(path)
        self._changes: dict[str, dict[str, Any]] = {}
        self._trusted: set[str] = set()
        self.source = combo(lambda _: self._sources, "A bundled model, or a checkpoint of your own.")
        self.browse = button(
            "Browse…", "Choose a checkpoint; for nnU-Net, the one in its results folder.", self._browse
        )
        self.size = SpinBox(min=0, max=MAX_SIZE, step=32, tooltip="The size at which the model was trained, per axis.")
        self.size.native.setSpecialValueText("native")
        self.size.native.setKeyboardTracking(False)
        self.normalize = combo([*get_args(Normalization), _BY_CHANNEL], "How intensities were scaled in training.")
        self.normalize.native.view().setRowHidden(len(get_args(Normalization)), True)
        self.editor = CardEditor()
        rows.addRow("Model", row(self.source, self.browse, stretch=0))
        details.addRow("Input size", self.size.native)
        details.addRow("Brightness", self.normalize.native)

        self._suggested: str | None = self.source.value
        """None once the user has chosen another."""
        self.source.changed.connect(self.load)
        self.size.changed.connect(lambda size: self._change("size", max(size, MIN_SIZE) if size else "native"))
        self.normalize.changed.connect(partial(self._change, "normalize"))
        self.editor.edited.connect(self._change)
        self.editor.reverted.connect(self._revert)
        self.editor.save_asked.connect(self._save_card)

    @property
    def choice(self) -> ModelChoice:
        source = self.source.value
        return ModelChoice(source, dict(self._changes.get(source, {})), source in self._trusted)

    def choose_checkpoint(self, path: Path) -> None:
        with self.source.changed.blocked():
            if str(path) not in self.source.choices:
                self._offer(path)
                self.source.reset_choices()
            self.source.value = str(path)
        self.load()

    def suggest(self, layer: Image) -> None:
        """The bundled model that suits an image, unless the user has chosen a model."""
        if self._suggested:
            self._suggested = self.source.value = "fundus" if looks_like_fundus(layer) else "neurites"

    def load(self) -> None:
        if self.source.value != self._suggested:
            self._suggested = None
        self.model = None
        self.editor.show_facts("", [])
        self._reload()

    def replace_changes(self, card: dict[str, Any]) -> None:
        self._changes[self.source.value] = dict(card)
        self._reload()

    def _offer(self, path: Path) -> None:
        """Checkpoints are often all called the same, and a combo box keeps one entry for each name."""
        taken = {name for name, _ in self._sources}
        names = path.name, f"{path.name} ({path.parent.name})"
        self._sources.append((next((name for name in names if name not in taken), str(path)), str(path)))

    def _reload(self) -> None:
        self.told.emit("")
        self.changed.emit()
        self._session.errand(partial(self._try_loading, self.choice), partial(self._on_loaded, self.choice))

    def _try_loading(self, choice: ModelChoice) -> "tuple[Model, list[CardFact]] | NeedsTrust":
        try:
            model = self._session.adapters.load(choice)
        except NeedsTrust as doubt:
            return doubt
        return model, facts_of(model)

    def _on_loaded(self, choice: ModelChoice, outcome: "tuple[Model, list[CardFact]] | NeedsTrust") -> None:
        if choice != self.choice:
            return
        if isinstance(outcome, NeedsTrust):
            if trusted(self.source.native, outcome):
                self._trusted.add(choice.source)
                self._reload()
            else:
                self.told.emit(f"Not loaded: {outcome.reason}.")
            return
        self.model, facts = outcome
        card = self.model.card
        if choice.source not in bundled_models():
            remember_model(Path(choice.source))
        with self.size.changed.blocked(), self.normalize.changed.blocked():
            self.size.native.setSpecialValueText("by spacing" if card.spacing else "native")
            self.size.value = card.without_auto().size or 0
            self.normalize.value = card.normalize if isinstance(card.normalize, str) else _BY_CHANNEL
        self.editor.show_facts(summary_of(self.model), facts)
        if "normalize" not in self.model.stored and not choice.card:
            self.told.emit(_NO_CARD)
        self.loaded.emit()

    def _browse(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self.source.native, "Choose a checkpoint", "", _CHECKPOINTS)
        if path:
            self.choose_checkpoint(Path(path))

    def _change(self, name: str, value: Any) -> None:
        self._changes.setdefault(self.source.value, {})[name] = value
        self._reload()

    def _revert(self, name: str) -> None:
        self._changes.get(self.source.value, {}).pop(name, None)
        self._reload()

    def _save_card(self) -> None:
        model = self.model
        if model is None or model.path is None or self.source.value in bundled_models():
            self.told.emit("A card is saved beside a checkpoint of your own: choose one first.")
            return
        path = card_path(model.path)
        if not path.exists() or agreed(self.editor, f"Replace {path.name}?"):
            self._session.errand(
                partial(write_card, model.path, model.card), lambda _: self.told.emit(f"Saved {path.name}.")
            )
