"""Correct the mask with marks, and teach the model from them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_tta.errors import TTAError
from napari_tta.gui.adapt.export_panel import ExportPanel
from napari_tta.gui.jobs.request import Choices, Request
from napari_tta.gui.jobs.session import Session, Work
from napari_tta.gui.layers.anchor import Anchor
from napari_tta.gui.layers.marks import Marks, marks_layer
from napari_tta.gui.widgets.basics import button, combo, form, row
from napari_tta.io.marks import BACKGROUND, class_indices

if TYPE_CHECKING:
    from napari_tta.models.model import Model

_TEACH_HELP = "Make a new model that has learned from the marks on all open images, to use on others like them."


class CorrectionPanel(QWidget):
    """Buttons that take up the brush on the marks' layer, and Teach."""

    told = Signal(str)
    failed = Signal(str)
    taught = Signal(object)
    """With the new model's path."""

    def __init__(self, viewer: Viewer, session: Session, marks: Marks, exports: ExportPanel) -> None:
        super().__init__()
        self._viewer, self._session, self._marks, self._exports = viewer, session, marks, exports
        self._mask_values: tuple[int, ...] = (0, 1)
        self._marked: dict[Any, tuple[Choices, Anchor]] = {}
        """By layer, how each image that has marks was last read."""
        self._choices: Choices | None = None
        self._suffix = ".safetensors"
        self.add = button("Add", "Then draw along a structure that the mask has missed.", self._add)
        self.erase = button(
            "Remove", "Then draw over what does not belong in the mask.", partial(self._take_brush, BACKGROUND)
        )
        self.kind = combo([("structure", 2)], "The class that Add draws.")
        self.teach = button("Teach…", _TEACH_HELP, self._teach)
        self._rows = form(self)
        self._rows.addRow("Correct", row(self.add, self.erase, self.teach))
        self._rows.addRow("Add as", self.kind.native)
        self._rows.setRowVisible(self.kind.native, False)

    def expect(self, model: "Model") -> None:
        card, self._suffix = model.card, ".safetensors" if model.can_be_rebuilt else ".pt"
        self._mask_values = card.mask_values
        names = card.class_names or [f"class {value}" for value in card.mask_values]
        self.kind.choices = [(name, 1 + index) for index, name in enumerate(names) if index]
        self._rows.setRowVisible(self.kind.native, card.classes > 2)

    def follow(self, choices: Choices | None) -> None:
        self._choices = choices
        self._marked = {key: one for key, one in self._marked.items() if one[1].layer in self._viewer.layers}
        if choices and self._marks.anchor and self._marks.array is not None:
            self._marked[choices.image.layer.unique_id] = choices, self._marks.anchor

    def take_painting(self, anchor: Anchor, indices: tuple[np.ndarray, ...], values: np.ndarray) -> None:
        """What was painted on the mask itself. To a model with one structure, every label is that structure."""
        known, painted_on = self._mask_values, self._viewer.layers.selection.active
        try:
            marks = 1 + (~np.isin(values, (0, known[0])) if len(known) == 2 else class_indices(values, known))
            self._marks.add(anchor, indices, marks.astype(np.min_scalar_type(len(known))))
        except TTAError as error:
            self.failed.emit(str(error))
            return
        # So that Undo, which acts on the selected layer, takes the stroke back.
        if self._marks.layer and painted_on and painted_on.mode in ("paint", "erase"):
            self._take_brush(int(marks[-1]))
            self._marks.layer.brush_size = painted_on.brush_size

    def _add(self) -> None:
        self._take_brush(self.kind.value)

    def _take_brush(self, mark: int) -> None:
        try:
            layer = self._marks.made()
        except TTAError as error:
            self.failed.emit(str(error))
            return
        self._viewer.layers.selection.active = layer
        layer.visible, layer.selected_label, layer.mode = True, mark, "paint"

    def _teach(self) -> None:
        self._marks.catch_up()
        layers = {key: marks_layer(self._viewer.layers, anchor) for key, (_, anchor) in self._marked.items()}
        try:
            requests = [
                Request(
                    replace(choices, model=self._choices.model),
                    None,
                    choices.image.read(),
                    anchor.on_one_channel(layer.data).copy(),
                )
                for key, (choices, anchor) in self._marked.items()
                if self._choices and (layer := layers[key]) and layer.data.any()
            ]
            if not requests:
                raise TTAError("There is nothing to teach yet: correct a mask with Add or Remove first.")
            name = f"{Path(requests[0].choices.model.source).stem}_taught{self._suffix}"
            if path := self._exports.ask_where(name, (self._suffix,)):
                lesson = partial(self._session.adapters.teach, requests, path, self._on_progress)
                self._session.errand(lesson, lambda _: self.taught.emit(path), Work.LESSON)
        except TTAError as error:
            self.failed.emit(str(error))

    def _on_progress(self, done: int, total: int) -> None:
        """On the worker's thread."""
        self._session.check()
        if done * 10 // total != (done - 1) * 10 // total:
            self.told.emit(f"Teaching: {done / total:.0%}…")
