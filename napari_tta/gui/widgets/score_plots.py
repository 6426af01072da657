"""A small curve for each score, over steps or over the values of a setting."""

import math
from collections.abc import Sequence

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_tta.engine.inspection import AGAINST_REFERENCE, Score, Scores
from napari_tta.gui.widgets.plot import Plot

_COLUMNS = 2


class ScorePlots(QWidget):
    """A grid of plots that share their points and their marker."""

    picked = Signal(int)

    def __init__(self, scores: Sequence[Score]) -> None:
        super().__init__()
        self.plots = {score: Plot() for score in scores}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(0)
        for number, plot in enumerate(self.plots.values()):
            self._grid.addWidget(plot, *divmod(number, _COLUMNS))
            plot.picked.connect(self.picked)
        self._marked: int | None = None
        self.draw([])

    def draw(self, points: Sequence[Scores], names: Sequence[str] | None = None) -> None:
        """A point without scores is still to come."""
        has_reference = any(Score.DICE in scores for scores in points)
        for score, plot in self.plots.items():
            plot.setVisible(bool(points) and (has_reference or score not in AGAINST_REFERENCE))
            plot.draw([scores.get(score, math.nan) for scores in points], names)
            plot.mark(self._marked, score)

    def mark(self, index: int | None) -> None:
        if index != self._marked:
            self._marked = index
            for score, plot in self.plots.items():
                plot.mark(index, score)
