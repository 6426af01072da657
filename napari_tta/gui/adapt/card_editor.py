"""The model card as a form: each value, where it comes from, and a field to change it."""

from functools import partial
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QLineEdit, QWidget

from napari_tta.gui.widgets.basics import aside, button, form, plain_label, row
from napari_tta.models.card import ModelCard
from napari_tta.models.description import CardFact, parse_value

_NOT_EDITED = ("format_version", "architecture", "outputs", "size", "zoom", "normalize", "invert")


class CardEditor(QWidget):
    """A text field for each value of the card."""

    edited = Signal(str, object)
    reverted = Signal(str)
    save_asked = Signal()
    input_asked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.summary = plain_label()
        self.save = button("Save card", "Save these values beside the checkpoint.", self.save_asked.emit)
        self.show_input = button(
            "Show input", "Add the image as the network sees it, as a layer.", self.input_asked.emit
        )
        rows = form(self)
        rows.setContentsMargins(4, 6, 4, 4)
        rows.addRow(self.summary)
        rows.addRow(row(self.show_input, self.save))
        self.fields: dict[str, QLineEdit] = {}
        self._sources: dict[str, QLabel] = {}
        for name, about in ModelCard.model_fields.items():
            if name not in _NOT_EDITED:
                field, source = self.fields[name], self._sources[name] = QLineEdit(), aside(QLabel())
                field.setToolTip(about.description)
                field.editingFinished.connect(partial(self._on_edited, name))
                source.setFixedWidth(56)
                rows.addRow(name, row(field, source, stretch=0))

    def show_facts(self, summary: str, facts: list[CardFact]) -> None:
        self.summary.setText(summary)
        by_name = {fact.name: fact for fact in facts}
        for name, field in self.fields.items():
            fact = by_name.get(name)
            field.setText(fact.text if fact else "")
            field.setCursorPosition(0)
            field.setToolTip(f"{fact.help} Clear it to undo your change." if fact else field.toolTip())
            self._sources[name].setText(fact.source if fact else "")

    def _on_edited(self, name: str) -> None:
        field: Any = self.fields[name]
        if field.isModified():
            field.setModified(False)
            text = field.text().strip()
            self.edited.emit(name, parse_value(name, text)) if text else self.reverted.emit(name)
