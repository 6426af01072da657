"""A list of positions to visit."""

from qtpy.QtCore import Signal
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem


class PositionList(QTreeWidget):
    """Rows of text, of which a click or a key chooses one."""

    chosen = Signal(int)

    def __init__(self, headings: list[str]) -> None:
        super().__init__()
        self.setHeaderLabels(headings)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        if header := self.header():
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.currentItemChanged.connect(self._choose)
        self.itemClicked.connect(self._choose)

    @property
    def current(self) -> int:
        """-1 if there is none."""
        return self.currentIndex().row()

    def fill(self, rows: list[list[str]]) -> None:
        self.blockSignals(True)
        self.clear()
        self.addTopLevelItems([QTreeWidgetItem(texts) for texts in rows])
        self.blockSignals(False)

    def move_by(self, offset: int) -> None:
        if count := self.topLevelItemCount():
            start = self.current if self.current >= 0 or offset > 0 else 0
            self.setCurrentItem(self.topLevelItem((start + offset) % count))
            if count == 1:
                self._choose()

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        """Letters go on to napari, where they are shortcuts."""
        if event and event.text().isalpha():
            event.ignore()
        else:
            super().keyPressEvent(event)

    def _choose(self, *_: object) -> None:
        if self.current >= 0:
            self.chosen.emit(self.current)
