"""A tracing's figures: its totals, its branches, and their plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHeaderView, QTabWidget

from napari_tta.analysis.tracing.result import Tracing
from napari_tta.gui.measure.names import HELP, text_of, title_of
from napari_tta.gui.measure.trace_layers import MEASURE_COLOURS, NODE_COLOURS
from napari_tta.gui.widgets.basics import aside, colour_bar, column, combo, legend, plain_label, rich_label
from napari_tta.gui.widgets.plot import Plot
from napari_tta.gui.widgets.table import SORT_ROLE, Role, Table

SENSITIVITY_STEP = 10
_NOT_TOTALS = ("tubular", "diameter_from", "unit", "field_area", "field_volume")
_NOT_MEASURES = ("time", "label", "branch", "ends_in_tip")
_BINS = 12
_RANGE_HELP = f"With the sensitivity {SENSITIVITY_STEP} lower and higher. A narrow range means a firm figure."


class Report(QTabWidget):
    """Pages of totals, branches and plots. `part` chooses a class and a time point, and `measure` the colours."""

    restyled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tracing: Tracing | None = None
        self._others: list[Tracing] = []
        """Of the same step at other thresholds."""
        self.part = combo(self._parts, "The class and the time point whose totals and Sholl profile are shown.")
        self.measure = combo(self._measures, "The measure that colours the centrelines and fills the histogram.")
        self.legend, self.notes = rich_label(), aside(plain_label())
        self.totals, self.branches = Table(_total_cell), Table(_branch_cell)
        self.totals.header.setStretchLastSection(True)
        self.totals.header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.branches.setSortingEnabled(True)
        self.branches.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.histogram, self.sholl = Plot(bars=True), Plot()
        self.addTab(column(self.part, self.totals, self.notes, stretch=1, margin=4), "Totals")
        self.addTab(self.branches, "Branches")
        self.addTab(self.histogram, "Histogram")
        self.addTab(self.sholl, "Sholl")
        self.part.changed.connect(self._show_part)
        self.measure.changed.connect(self._show_measure)
        self.fill(None)

    @property
    def values(self) -> np.ndarray:
        """The chosen measure of each branch."""
        return self.tracing.branches[self.measure.value].to_numpy(float) if self.tracing else np.empty(0)

    @property
    def limits(self) -> tuple[float, float]:
        """Of the colours, which a few extreme branches should not use up."""
        known = self.values[np.isfinite(self.values)]
        low, high = np.percentile(known, (2, 98), method="nearest") if len(known) else (0, 1)
        return float(low), float(high if high > low else low + 1)

    def fill(self, tracing: Tracing | None) -> None:
        self.tracing, self._others = tracing, []
        for box in (self.part, self.measure):
            with box.changed.blocked():
                box.reset_choices()
        self.part.native.setVisible(len(self.part.choices) > 1)
        self.notes.setText(" ".join(tracing.notes) if tracing else "")
        if tracing:
            same = [name for name in ("time", "label") if tracing.branches[name].nunique() < 2]
            table = tracing.branches.drop(columns=same)
            columns = [(self._title(name).replace(" (", "\n("), HELP.get(name, "")) for name in table]
            self.branches.fill(columns, list(table.itertuples(name=None)))
        else:
            self.branches.fill([])
        self._show_part()
        self._show_measure()

    def compare(self, others: list[Tracing]) -> None:
        self._others = others
        self._show_part()

    def _title(self, measure: str) -> str:
        assert self.tracing
        return title_of(measure, self.tracing.unit, len(self.tracing.traced_axes))

    def _parts(self, _: object) -> list[tuple[str, int]]:
        traces = self.tracing.traces if self.tracing else []
        times = any(one.time for one in traces)
        return [(f"Label {one.label}" + f", time {one.time}" * times, index) for index, one in enumerate(traces)]

    def _measures(self, _: object) -> list[tuple[str, str]]:
        names = [name for name in self.tracing.branches if name not in _NOT_MEASURES] if self.tracing else []
        return [(self._title(name), name) for name in sorted(names, key=lambda name: name != "length")]

    def _show_part(self) -> None:
        rows, crossings, radii = [], list[float](), np.empty(0)
        if self.tracing:
            trace, others = self.tracing.traces[self.part.value], [one.traces[self.part.value] for one in self._others]
            for name, value in trace.summary.items():
                if name not in _NOT_TOTALS and (trace.is_tubular or (value and np.isfinite(value))):
                    spread = [value, *(one.summary.get(name, value) for one in others)]
                    within = f"{text_of(min(spread))} – {text_of(max(spread))}" if others else ""
                    rows.append((self._title(name), text_of(value), within, HELP.get(name, "")))
            if trace.lines.roots:
                profile = trace.sholl(self.tracing.sholl_step(None))
                radii, places = np.unique(profile["radius"], return_inverse=True)
                crossings = np.bincount(places, profile["crossings"]).tolist()
            self.sholl.mark(None, f"Crossings by {self._title('radius').lower()}" if len(radii) else "Set a root first")
        self.totals.fill([("Total", ""), ("Value", ""), *[("Range", _RANGE_HELP)] * bool(self._others)], rows)
        self.sholl.draw(crossings, [text_of(float(radius)) for radius in radii])

    def _show_measure(self) -> None:
        known = self.values[np.isfinite(self.values)]
        counts, edges = np.histogram(known, _BINS)
        self.histogram.draw(counts.tolist() if len(known) else [], [text_of(float(one)) for one in edges[:-1]])
        self.histogram.mark(None, f"Branches by {self._title(self.measure.value).lower()}" if len(known) else "")
        low, high = map(text_of, self.limits)
        scale = f"{low} {colour_bar(MEASURE_COLOURS)} {high}<br>{legend(NODE_COLOURS.items())}"
        self.legend.setText(scale if len(known) else "")
        self.restyled.emit()


def _total_cell(row: tuple[str, ...], column: int) -> Mapping[int, Any]:
    return {Role.DisplayRole: row[column], Role.ToolTipRole: row[-1]}


def _branch_cell(row: tuple[Any, ...], column: int) -> Mapping[int, Any]:
    """A row starts with its number."""
    value = row[column + 1]
    return {Role.DisplayRole: text_of(value), SORT_ROLE: float(np.nan_to_num(value, nan=-1))}
