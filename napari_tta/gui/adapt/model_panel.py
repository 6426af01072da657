"""The choice of model, and the user's changes to its card."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Image
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFileDialog, QFormLayout

from napari_tta.errors import NeedsTrust
from napari_tta.gui.adapt.card_editor import CardEditor
from napari_tta.gui.adapt.input_controls import InputControls
from napari_tta.gui.adapt.recent_models import recent_models, remember_model
from napari_tta.gui.jobs.request import ModelChoice
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.layers.appearance import looks_like_fundus
from napari_tta.gui.widgets.basics import agreed, button, combo, row, trusted
from napari_tta.models.bundled import bundled_models
from napari_tta.models.card import RANGE_FIELDS
from napari_tta.models.description import CardFact, facts_of, summary_of
from napari_tta.models.sources.card_file import card_path, write_card

if TYPE_CHECKING:
    from napari_tta.models.model import Model

_CHECKPOINTS = "Checkpoints (*.safetensors *.pt *.pth *.ckpt *.pkl);;All files (*)"
_BUNDLED_FOR = {"fundus": "retina", "neurites": "neurons"}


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
        self.input, self.editor = InputControls(details), CardEditor()
        self.device = combo([("auto", "auto")], "Where the model runs. A graphics card (GPU) is much faster.")
        rows.addRow("Model", row(self.source, self.browse, stretch=0))

        self._suggested: str | None = self.source.value
        """None once the user has chosen another."""
        self.source.changed.connect(self.load)
        self.device.changed.connect(self._reload)
        self.input.edited.connect(self._change)
        self.editor.edited.connect(self._change)
        self.editor.reverted.connect(self._revert)
        self.editor.save_asked.connect(self._save_card)

    @property
    def choice(self) -> ModelChoice:
        source = self.source.value
        return ModelChoice(source, dict(self._changes.get(source, {})), source in self._trusted, self.device.value)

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

    def offer_devices(self, labels: dict[str, str]) -> None:
        with self.device.changed.blocked():
            self.device.choices = [("auto", "auto"), *((f"{name}: {text}", name) for name, text in labels.items())]

    def _offer(self, path: Path) -> None:
        """Checkpoints are often all called the same, and a combo box keeps one entry for each name."""
        taken = {name for name, _ in self._sources}
        names = path.name, f"{path.name} ({path.parent.name})"
        self._sources.append((next((name for name in names if name not in taken), str(path)), str(path)))

    def _reload(self, *_: object) -> None:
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
        if choice.source not in bundled_models():
            remember_model(Path(choice.source))
        self.input.show_card(self.model.card)
        self.editor.show_facts(summary_of(self.model), facts)
        self.loaded.emit()

    def _browse(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self.source.native, "Choose a checkpoint", "", _CHECKPOINTS)
        if path:
            self.choose_checkpoint(Path(path))

    def _change(self, name: str, value: Any) -> None:
        changes = self._changes.setdefault(self.source.value, {})
        changes[name] = value
        if name == "zoom" and value and self.model and (self.model.card.size != "auto" or self.model.card.spacing):
            changes |= {"size": "auto", "spacing": None}  # Either would take the zoom's place.
        if name == "normalize" and value == "auto":  # What was pinned with the last one does not fit another.
            changes = {key: one for key, one in changes.items() if key not in RANGE_FIELDS}
        self._changes[self.source.value] = changes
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
