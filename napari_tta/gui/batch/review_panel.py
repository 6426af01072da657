"""The table of a study's results, and the keys and buttons with which the user reviews them."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.results.summary import OK, Key, SummaryRow
from napari_tta.errors import TTAError
from napari_tta.gui.batch.review import ResultViewer, StudyResult
from napari_tta.gui.batch.table import BatchTable
from napari_tta.gui.widgets.basics import ERROR_STYLE, agreed, button, plain_label, row
from napari_tta.gui.widgets.keys import Keys


class ReviewPanel(QWidget):
    """A click or a key opens a result. Reviewing saves its mask, and goes on to the next."""

    saved = Signal()

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.table, self.results, self.detail = BatchTable(), ResultViewer(viewer), plain_label()
        self._inputs: dict[Key, StudyInput] = {}
        self._out = Path()
        self.next = button("Next (W)", "Open the next mask that is not reviewed. Shift+W goes back.", self.go_on)
        self.save = button("Save", "Save what you have painted, as not reviewed. The key is Shift+R.", self.keep)
        self.reviewed = button("Reviewed (R)", "Save the mask as reviewed, and open the next.", self.approve)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for widget in (self.table, self.detail, row(self.next, self.save, self.reviewed, stretch=2)):
            layout.addWidget(widget, int(widget is self.table))
        self.table.chosen.connect(self._on_chosen)
        self.results.worker.failed.connect(self._complain)
        back = partial(self.go_on, -1)
        self._keys = Keys(viewer, {"W": self.go_on, "Shift-W": back, "R": self.approve, "Shift-R": self.keep})

    def clear(self) -> None:
        self.offer_to_save()
        self.table.clear()
        self._tell("")

    def expect(self, inputs: list[StudyInput], out: Path, mask_values: tuple[int, ...]) -> None:
        self._inputs, self._out = {one.key: one for one in inputs}, out
        self.results.expect(mask_values)

    def go_on(self, offset: int = 1) -> None:
        if self.table.rows and not self.table.go_to_unreviewed(offset):
            self._tell("Every mask has been reviewed.")

    def approve(self) -> None:
        if self._save(reviewed=True):
            self.go_on()

    def keep(self) -> None:
        self._save(reviewed=False)

    def offer_to_save(self) -> None:
        shown = self.results.shown
        if shown and self.results.is_corrected and agreed(self, f"Save your corrections of {shown.mask}?"):
            self._write(shown, reviewed=any(row.reviewed for row in self.table.rows if row.mask == shown.mask))

    def release(self) -> None:
        self._keys.release()
        self.results.worker.close()

    def _save(self, *, reviewed: bool) -> bool:
        """Only a mask that the user has had the chance to see."""
        shown, chosen = self.results.shown, self.table.selected
        is_seen = shown and chosen and shown.mask == chosen.mask and self.results.is_open
        return bool(shown and is_seen and self._write(shown, reviewed=reviewed))

    def _write(self, shown: StudyResult, *, reviewed: bool) -> bool:
        try:
            notes = self.results.save(reviewed=reviewed)
        except TTAError as error:
            self._complain(str(error))
            return False
        for number, one in enumerate(self.table.rows):
            if one.mask == shown.mask:
                self.table.replace(number, replace(one, reviewed=reviewed))
        self.saved.emit()
        self._tell(" ".join([f"Saved {shown.mask}.", *notes]))
        return True

    def _on_chosen(self, chosen: SummaryRow) -> None:
        if not chosen.mask:
            self._complain(chosen.status)
            return
        if self.results.shown and self.results.shown.mask != chosen.mask:
            self.offer_to_save()
        self._tell(f"{chosen.mask}: {chosen.reason if chosen.status == OK else chosen.status}".rstrip(": "))
        self.results.show(StudyResult(self._inputs[chosen.key], self._out, chosen.mask))

    def _tell(self, message: str, style: str = "") -> None:
        self.detail.setStyleSheet(style)
        self.detail.setText(message)

    def _complain(self, message: str) -> None:
        self._tell(message, ERROR_STYLE)
