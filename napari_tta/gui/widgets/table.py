"""A sortable table of values, of which a click or an arrow key chooses a row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSortFilterProxyModel, Qt, Signal
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

Role = Qt.ItemDataRole
SORT_ROLE = Role.UserRole
Cell = Callable[[Any, int], Mapping[int, Any]]
"""Gives a row's cell in a column: its text, its key for sorting, and whatever else Qt has a role for."""
_ROWS_MEASURED = 50


class _Rows(QAbstractTableModel):
    """The rows in the order in which they came."""

    def __init__(self, cell: Cell) -> None:
        super().__init__()
        self.cell = cell
        self.columns: list[tuple[str, str]] = []
        self.rows: list[Any] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation == Qt.Orientation.Horizontal and section < len(self.columns):
            return dict(zip((Role.DisplayRole, Role.ToolTipRole), self.columns[section], strict=True)).get(Role(role))
        return None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        return self.cell(self.rows[index.row()], index.column()).get(role)


class Table(QTableView):
    """Rows of any kind, which `cell` describes."""

    chosen = Signal(object)

    def __init__(self, cell: Cell) -> None:
        super().__init__()
        self._rows, self._sorted = _Rows(cell), QSortFilterProxyModel()
        self._sorted.setSourceModel(self._rows)
        self._sorted.setSortRole(SORT_ROLE)
        self.setModel(self._sorted)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setWordWrap(False)
        columns, lines, selection = self.horizontalHeader(), self.verticalHeader(), self.selectionModel()
        assert columns is not None and lines is not None and selection is not None
        self.header = columns
        lines.hide()
        lines.setDefaultSectionSize(self.fontMetrics().height() + 8)
        columns.setHighlightSections(False)
        columns.setResizeContentsPrecision(_ROWS_MEASURED)
        columns.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        # The first serves the arrow keys, and the second a click on the row that is already selected.
        selection.selectionChanged.connect(self._on_choice)
        self.clicked.connect(self._on_choice)

    @property
    def rows(self) -> list[Any]:
        return self._rows.rows

    @property
    def selected(self) -> Any:
        cells = self.selectedIndexes()
        return self.row_at(cells[0].row()) if cells else None

    def row_at(self, place: int) -> Any:
        """By its place in the sorted table."""
        return self.rows[self._sorted.mapToSource(self._sorted.index(place, 0)).row()]

    def fill(self, columns: Sequence[tuple[str, str]], rows: Sequence[Any] = ()) -> None:
        """Each column has a title and a tooltip."""
        self._rows.beginResetModel()
        self._rows.columns, self._rows.rows = list(columns), list(rows)
        self._rows.endResetModel()

    def add(self, row: Any) -> None:
        self._rows.beginInsertRows(QModelIndex(), len(self.rows), len(self.rows))
        self.rows.append(row)
        self._rows.endInsertRows()

    def replace(self, number: int, row: Any) -> None:
        self.rows[number] = row
        self._rows.dataChanged.emit(self._rows.index(number, 0), self._rows.index(number, len(self._rows.columns) - 1))

    def select(self, number: int) -> None:
        """By its place in `rows`."""
        index = self._sorted.mapFromSource(self._rows.index(number, 0))
        self.selectRow(index.row())
        self.scrollTo(index)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        """Letters go on to napari, where they are shortcuts."""
        if event and event.text().isalpha():
            event.ignore()
        else:
            super().keyPressEvent(event)

    def _on_choice(self) -> None:
        if (row := self.selected) is not None:
            self.chosen.emit(row)
