"""The results of a study, worst first."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView

from napari_tta.batch.results.summary import SummaryRow
from napari_tta.gui.widgets.basics import VERDICT_COLOURS
from napari_tta.gui.widgets.table import SORT_ROLE, Role, Table

_COLUMNS = (
    ("Image", "Click a row to open the image with its mask."),
    ("Verdict", "Whether the mask is good, needs a check or has failed. An error means that there is no mask."),
    ("ADIC", "How sure the model is of the mask, from 0 to 1."),
    ("✓", "Whether you have reviewed the mask. A reviewed mask is never made again."),
)
_NAME, _VERDICT = 0, 1
_WORST_FIRST = ("error", "failed", "check", "", "good")


class BatchTable(Table):
    """A row for each image."""

    def __init__(self) -> None:
        super().__init__(_cell)
        self.clear()
        self.setSortingEnabled(True)
        self.sortByColumn(_VERDICT, Qt.SortOrder.AscendingOrder)

    def clear(self) -> None:
        self.fill(_COLUMNS)
        self.header.setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)

    def go_to_unreviewed(self, offset: int) -> bool:
        """The next such row in the table's order, or the previous one. False if there is none."""
        start = self.currentIndex().row() if self.selected else -1 if offset > 0 else 0
        for distance in range(1, len(self.rows) + 1):
            place = (start + offset * distance) % len(self.rows)
            if (row := self.row_at(place)).mask and not row.reviewed:
                self.selectRow(place)
                return True
        return False


def _cell(row: SummaryRow, column: int) -> Mapping[int, Any]:
    name, verdict = f"{Path(row.input).name} {row.image}".strip(), row.verdict if row.mask else "error"
    adic = -1.0 if row.adic is None else row.adic
    texts = name, verdict, "" if row.adic is None else f"{adic:.3f}", "✓" * row.reviewed
    keys = name, 10.0 * _WORST_FIRST.index(verdict) + adic, adic, int(row.reviewed)
    cell: dict[int, Any] = {Role.DisplayRole: texts[column], SORT_ROLE: keys[column]}
    cell[Role.ToolTipRole] = f"<nobr>{escape(row.input)}</nobr><br>{escape(row.status)}"
    if column != _NAME:
        cell[Role.TextAlignmentRole] = Qt.AlignmentFlag.AlignCenter
    if column == _VERDICT and verdict:
        cell[Role.BackgroundRole] = QColor(VERDICT_COLOURS.get(verdict, VERDICT_COLOURS["failed"]))
        cell[Role.ForegroundRole] = QColor("black")
    return cell
