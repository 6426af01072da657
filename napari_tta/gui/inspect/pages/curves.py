"""The scores over the steps, and ADIC over the slices of the step on show."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_tta.engine.inspection import AGAINST_REFERENCE, Score, Scores, scores_of, slice_position
from napari_tta.gui.inspect.navigator import Navigator
from napari_tta.gui.inspect.pages.base import Page, PageQuery
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.session import Job, Session
from napari_tta.gui.widgets.basics import button, row, scrolling
from napari_tta.gui.widgets.plot import Plot
from napari_tta.gui.widgets.score_plots import ScorePlots

if TYPE_CHECKING:
    from napari_tta.engine.step import Step


class CurvesPage(Page):
    """A plot of each score over the steps of the run."""

    def __init__(self, session: Session, navigator: Navigator) -> None:
        super().__init__(session)
        self.scores: list[Scores] = []
        self.plots = ScorePlots([*AGAINST_REFERENCE, *(score for score in Score if score not in AGAINST_REFERENCE)])
        self.slices = SlicesPage(session, navigator)
        self.column.addWidget(self.note)
        self.column.addWidget(scrolling(self.plots), 1)
        self.column.addWidget(self.slices)
        self.plots.picked.connect(session.show)

    def depends_on(self, result: Result) -> object:
        return None if self.session.is_running else (tuple(result.run.steps), result.view.against.reference)

    def refresh(self) -> None:
        super().refresh()
        self.slices.refresh()
        self.plots.mark(self.session.result.step.index if self.session.result else None)

    def release(self) -> None:
        super().release()
        self.slices.release()

    def next_job(self) -> Job | None:
        return self.slices.next_job() or super().next_job()

    def empty(self) -> None:
        self.scores = []
        self.plots.draw([])

    def begin(self, result: Result) -> Iterator[PageQuery]:
        def score(step: "Step") -> Scores:
            return scores_of(step, step.mask, result.view.against.reference)

        steps = list(result.run.steps)
        self.scores = [{} for _ in steps]
        # The two ends first, since they tell whether it helped.
        for step in dict.fromkeys([steps[-1], *steps]):
            yield PageQuery(partial(score, step), partial(self._add, step.index))

    def _add(self, index: int, scores: Scores) -> None:
        self.scores[index] = scores
        self.plots.draw(self.scores)
        self.note.setText("Working…" if self.queries else "Scores over the steps. Click a curve to go to a step.")


class SlicesPage(Page):
    """A plot of ADIC over the slices of a stack."""

    def __init__(self, session: Session, navigator: Navigator) -> None:
        super().__init__(session)
        self._navigator = navigator
        self._names: list[str] = []
        self.plot = Plot()
        self.plot.setFixedHeight(90)
        self.worst = button("Worst slice", "Go to the slice with the lowest ADIC.", self._go_to_worst)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.addWidget(self.plot, 1)
        self.column.addWidget(row(self.note, self.worst, stretch=0))
        self.plot.picked.connect(self._go_to)

    def refresh(self) -> None:
        super().refresh()
        result = self.session.result
        self.setVisible(bool(result and len(result.step.image.samples) > 1))

    def empty(self) -> None:
        self.plot.draw([])
        self.plot.mark(None, "ADIC per slice")
        self.worst.enabled = False

    def begin(self, result: Result) -> Iterator[PageQuery]:
        step = result.step
        if len(step.image.samples) > 1:
            yield PageQuery(lambda: step.slice_quality, partial(self._show, step))

    def _show(self, step: "Step", quality: np.ndarray) -> None:
        box, stacked = step.image.box, step.image.grid.stacked
        starts = [box[axis].start if axis in box else 0 for axis in stacked]
        self._names = [",".join(map(str, np.add(place, starts))) for place in np.ndindex(quality.shape)]
        self.plot.draw(list(quality.flat), self._names)
        self.worst.enabled = bool(np.isfinite(quality).any())
        self.note.setText("Click to go to a slice." if self.worst.enabled else "Every slice is blank.")

    def _go_to_worst(self) -> None:
        self._go_to(int(np.nanargmin(self.plot.values)))

    def _go_to(self, number: int) -> None:
        if result := self.session.result:
            self._navigator.go_to_slice(result, slice_position(result.step, number))
            self.plot.mark(number, f"ADIC of slice {self._names[number]}:")
