"""The scores over the range of one setting, of which a click adopts a value."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from qtpy.QtCore import Signal

from napari_tta.engine.inspection import AGAINST_REFERENCE, Score, Scores
from napari_tta.engine.sweep import Sweep, values_over
from napari_tta.gui.inspect.pages.base import Page, PageQuery
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.widgets.basics import button, combo, row, scrolling
from napari_tta.gui.widgets.score_plots import ScorePlots
from napari_tta.gui.widgets.setting_control import title_of
from napari_tta.methods.settings import as_text

_SCORES = (*AGAINST_REFERENCE, Score.ADIC, Score.FOREGROUND, Score.COMPONENTS, Score.LOOPS)
_NOT_SWEPT = ("heat_window", "tile")
"""The one changes no score, and the other's range is far more than fits in memory."""


class SweepPage(Page):
    """Runs once for each of several values of a setting, and plots the scores."""

    adopted = Signal(str, object)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.values: list[Any] = []
        self.scores: list[Scores] = []
        self._names: list[str] = []
        self._failure = ""
        self.setting = combo(lambda _: [(title_of(name), name) for name in self._names], "The setting to try out.")
        self.count = combo([(f"{count} values", count) for count in (5, 9, 17)], "Besides the present one.")
        self.start = button("Sweep", "Run once for each value. Your own run stays as it is.", self._start_or_stop)
        self.plots = ScorePlots(_SCORES)
        self.column.addWidget(row(self.setting, self.count, self.start, stretch=0))
        self.column.addWidget(self.note)
        self.column.addWidget(scrolling(self.plots), 1)
        self.setting.changed.connect(lambda: self.refresh())
        self.plots.picked.connect(self._adopt)

    def depends_on(self, result: Result) -> object:
        """All but the swept setting, so that the curves outlast the adoption of a value."""
        run, name, reference = result.run, self.setting.value, result.view.against.reference
        others = run.settings.model_dump(exclude={name or ""})
        return run.image, run.inherited.images, type(run.method), others, name, reference

    def refresh(self) -> None:
        run = self.session.result.run if self.session.result else None
        names = [name for name in run.settings.descriptions() if name not in _NOT_SWEPT] if run else self._names
        if names != self._names:
            self._names = names
            with self.setting.changed.blocked():
                self.setting.reset_choices()
        super().refresh()
        present = getattr(run.settings, self.setting.value) if run else None
        self.plots.mark(self.values.index(present) if present in self.values else None)
        self.start.enabled = bool(self.queries) or (run is not None and not self.session.is_running)
        self.start.text = "Stop" if self.queries else "Sweep"

    def empty(self) -> None:
        self.values, self.scores, self._failure = [], [], ""
        self.plots.draw([])

    def begin(self, result: Result) -> Iterator[PageQuery]:
        self.note.setText("Tries a setting over its range, with all others as in the run on show.")
        return iter(())

    def _start_or_stop(self) -> None:
        result, name = self.session.result, self.setting.value
        if self.queries:
            self.queries.clear()
        elif result:
            run = result.run
            self.values = values_over(run.settings.descriptions()[name], self.count.value, getattr(run.settings, name))
            self.scores, self._failure = [{} for _ in self.values], ""
            sweep = Sweep(run, name, result.view.against.reference)
            self.queries.extend(
                PageQuery(partial(sweep.score, value), partial(self._add, index), partial(self._on_failure, value))
                for index, value in enumerate(self.values)
            )
        self._draw()
        self.session.inspect()

    def _add(self, index: int, scores: Scores) -> None:
        self.scores[index] = scores
        self._draw()

    def _on_failure(self, value: Any, message: str) -> None:
        self._failure = f" At {as_text(value)}: {message}"
        self._draw()

    def _draw(self) -> None:
        self.plots.draw(self.scores, [as_text(value) for value in self.values])
        progress = f"Trying value {len(self.values) - len(self.queries) + 1} of {len(self.values)}…"
        self.note.setText((progress if self.queries else "Click a curve to adopt a value.") + self._failure)

    def _adopt(self, index: int) -> None:
        if result := self.session.result:
            choices = result.request.choices
            self.adopted.emit(choices.method, choices.settings.changed(**{self.setting.value: self.values[index]}))
