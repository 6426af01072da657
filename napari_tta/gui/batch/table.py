"""The results of a study, worst first."""

from html import escape
from pathlib import Path
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSortFilterProxyModel, Qt, Signal
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_tta.batch.results.summary import SummaryRow

_COLUMNS = {
    "Image": "Click a row to open the image with its mask.",
    "ADIC": "The mask's estimated quality, from 0 to 1, without labels.",
    "Pieces": "Connected components of the mask.",
    "Time": "Seconds spent on the image.",
}
_NAME, _ADIC = 0, 1
_SORT_ROLE = Qt.ItemDataRole.UserRole
_ROWS_MEASURED = 50


class _Rows(QAbstractTableModel):
    """The rows of the summary, in the order in which they came."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[SummaryRow] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title, meaning = list(_COLUMNS.items())[section]
        return (
            title if role == Qt.ItemDataRole.DisplayRole else meaning if role == Qt.ItemDataRole.ToolTipRole else None
        )

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        row, column = self.rows[index.row()], index.column()
        if role == Qt.ItemDataRole.TextAlignmentRole and column != _NAME:
            return Qt.AlignmentFlag.AlignCenter
        if role == Qt.ItemDataRole.ToolTipRole:
            return f"<nobr>{escape(row.input)}</nobr><br>{escape(row.status)}"
        if role not in (Qt.ItemDataRole.DisplayRole, _SORT_ROLE):
            return None
        value = (f"{Path(row.input).name} {row.image}".strip(), row.adic, row.components, row.seconds)[column]
        if role == _SORT_ROLE:
            return -1.0 if value is None else value if isinstance(value, str) else float(value)
        if value is None:
            return "failed" if column == _ADIC else ""
        return ("{}", "{:.3f}", "{}", "{:.1f} s")[column].format(value)


class BatchTable(QTableView):
    """A sortable table with a row for each image."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._rows, self._sorted = _Rows(), QSortFilterProxyModel()
        self._sorted.setSourceModel(self._rows)
        self._sorted.setSortRole(_SORT_ROLE)
        self.setModel(self._sorted)
        self.setSortingEnabled(True)
        self.sortByColumn(_ADIC, Qt.SortOrder.AscendingOrder)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setWordWrap(False)
        columns, lines, selection = self.horizontalHeader(), self.verticalHeader(), self.selectionModel()
        assert columns is not None and lines is not None and selection is not None
        lines.hide()
        lines.setDefaultSectionSize(self.fontMetrics().height() + 8)
        columns.setHighlightSections(False)
        columns.setResizeContentsPrecision(_ROWS_MEASURED)
        columns.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        columns.setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        # The first serves the arrow keys, and the second a click on the row that is already selected.
        selection.selectionChanged.connect(self._on_choice)
        self.clicked.connect(self._on_choice)

    @property
    def selected(self) -> SummaryRow | None:
        cells = self.selectedIndexes()
        return self._rows.rows[self._sorted.mapToSource(cells[0]).row()] if cells else None

    def add(self, row: SummaryRow) -> None:
        count = len(self._rows.rows)
        self._rows.beginInsertRows(QModelIndex(), count, count)
        self._rows.rows.append(row)
        self._rows.endInsertRows()

    def clear(self) -> None:
        self._rows.beginResetModel()
        self._rows.rows = []
        self._rows.endResetModel()

    def _on_choice(self) -> None:
        if row := self.selected:
            self.chosen.emit(row)
