"""One curve of a few points, of which a click picks the nearest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QFont

_CURVE, _MARK = "#2b9be8", "#f08c00"
_MOST_TICKS = 8
_LEAST_SPAN = 0.2
"""Of the vertical axis, as a share of the largest value, so that noise looks flat."""


class Plot(pg.PlotWidget):
    """A small plot of a line or of bars, with a marker on one of its points."""

    picked = Signal(int)

    def __init__(self, *, bars: bool = False) -> None:
        super().__init__(enableMenu=False)
        self.values = np.empty(0)
        self._title, self._ink = "", "#808080"
        self._curve = self.plotItem.plot(pen=pg.mkPen(_CURVE, width=2), symbol="o", symbolSize=5, connect="finite")
        self._curve.setSymbolBrush(_CURVE)
        self._curve.setSymbolPen(None)
        self._bars = pg.BarGraphItem(x=[], height=[], width=0.9, brush=_CURVE, pen=None)
        self.plotItem.addItem(self._bars)
        self._bars.setVisible(bars)
        self._curve.setVisible(not bars)
        self._has_bars = bars
        self._mark = pg.InfiniteLine(pen=pg.mkPen(_MARK, width=2))
        self.plotItem.addItem(self._mark, ignoreBounds=True)
        self.plotItem.setMouseEnabled(False, False)
        self.plotItem.hideButtons()
        font = QFont()
        font.setPointSize(7)
        for side in ("left", "bottom"):
            self.plotItem.getAxis(side).setStyle(tickFont=font, maxTextLevel=0, maxTickLevel=0)
        self.plotItem.getAxis("left").setWidth(34)
        self.plotItem.getAxis("bottom").setHeight(16)
        self.setMinimumSize(80, 56)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.scene().sigMouseClicked.connect(self._on_click)

    def draw(self, values: Sequence[float], names: Sequence[str] | None = None) -> None:
        """The points are evenly spaced, and NaN leaves one out."""
        self.values = np.array(values, float)
        known = np.flatnonzero(np.isfinite(self.values))
        self._curve.setData(known, self.values[known], antialias=True)
        self.plotItem.setXRange(-0.4, max(len(values), 1) - 0.6, padding=0)
        low, high = (self.values[known].min(), self.values[known].max()) if len(known) else (0, 1)
        if self._has_bars:
            self._bars.setOpts(x=known, height=self.values[known])
            low = 0
        missing = max(0, _LEAST_SPAN * max(abs(low), abs(high)) - (high - low))
        low, high = low - missing / 2, high + missing / 2
        ends = {float(low): _short(low), float(high): _short(high)} if len(known) else {}
        margin = 0.2 * (high - low) or 1
        self.plotItem.setYRange(low - margin * (not self._has_bars), high + margin, padding=0)
        self.plotItem.getAxis("left").setTicks([list(ends.items())])
        ticks = list(enumerate(names or map(str, range(len(values)))))
        self.plotItem.getAxis("bottom").setTicks([ticks[:: 1 + (len(ticks) - 1) // _MOST_TICKS or 1]])

    def mark(self, index: int | None, title: str) -> None:
        """The title ends with the marked value."""
        is_there = index is not None and 0 <= index < len(self.values)
        self._mark.setVisible(is_there)
        self._mark.setValue(index or 0)
        value = self.values[index or 0] if is_there else np.nan
        self._set_title(f"{title} <b>{_short(value)}</b>" if np.isfinite(value) else title)

    def use_theme(self, theme: str) -> None:
        colours = get_theme(theme)
        self._ink = colours.text.as_hex()
        self.setBackground(colours.background.as_hex())
        for side in ("left", "bottom"):
            self.plotItem.getAxis(side).setPen(colours.secondary.as_hex())
            self.plotItem.getAxis(side).setTextPen(self._ink)
        self._set_title(self._title)

    def _set_title(self, title: str) -> None:
        self._title = title
        self.plotItem.setTitle(title, color=self._ink, size="8pt")
        self.plotItem.titleLabel.setMaximumHeight(16)
        self.plotItem.layout.setRowFixedHeight(0, 16)

    def _on_click(self, event: Any) -> None:
        if len(self.values):
            at = self.plotItem.vb.mapSceneToView(event.scenePos()).x()
            self.picked.emit(int(np.clip(round(at), 0, len(self.values) - 1)))


def _short(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
