"""The Inspect dock's contents for one Adapt dock: it lays out the pages, and gives the worker their jobs."""

from functools import partial

from qtpy.QtWidgets import QTabWidget, QVBoxLayout, QWidget

from napari_tta.engine.fixes import Fix
from napari_tta.gui.adapt.dock import AdaptDock
from napari_tta.gui.inspect.comparison_panel import ComparisonPanel
from napari_tta.gui.inspect.navigator import Navigator
from napari_tta.gui.inspect.pages.base import Page
from napari_tta.gui.inspect.pages.breaks import BreaksPage
from napari_tta.gui.inspect.pages.curves import CurvesPage
from napari_tta.gui.inspect.pages.places import FIX_KEYS, PlacesPage
from napari_tta.gui.inspect.pages.sweep import SweepPage
from napari_tta.gui.jobs.session import Job
from napari_tta.gui.widgets.keys import Keys
from napari_tta.gui.widgets.status import Status
from napari_tta.gui.widgets.timeline import Timeline
from napari_tta.methods.settings import Settings


class Inspector(QWidget):
    """The comparisons, the pages and their keys."""

    def __init__(self, adapt: AdaptDock) -> None:
        super().__init__()
        self._adapt, self._viewer, self.session = adapt, adapt.viewer, adapt.session
        session = self.session
        self.navigator = Navigator(adapt.viewer)
        self.comparisons = ComparisonPanel(adapt.viewer, session, adapt.overlays)
        self.curves, self.places = CurvesPage(session, self.navigator), PlacesPage(session, self.navigator, adapt.marks)
        self.breaks, self.sweep = BreaksPage(session, self.navigator), SweepPage(session)
        self._pages = {"Curves": self.curves, "Places": self.places, "Practice": self.breaks, "Sweep": self.sweep}
        self.tabs = QTabWidget()
        for title, page in self._pages.items():
            self.tabs.addTab(page, title)
        # The two docks share a place, so this one repeats what the user needs of the other.
        self.status, self.timeline = Status(session), Timeline(session)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(5)
        for widget in (self.status, self.timeline, self.comparisons, self.tabs):
            layout.addWidget(widget, int(widget is self.tabs))

        fixes = {key: partial(self._fix, fix) for fix, key in FIX_KEYS.items()}
        self._keys = Keys(
            self._viewer,
            {"N": partial(self._visit, 1), "Shift-N": partial(self._visit, -1), "T": self.comparisons.flip, **fixes},
        )
        self.tabs.currentChanged.connect(self._on_tab)
        self.sweep.adopted.connect(self._adopt)
        session.opened.connect(self._on_opened)
        session.changed.connect(self._refresh)
        self._viewer.events.theme.connect(self._on_theme)
        self._on_theme()
        session.inspection = self._next_job
        session.inspect()

    def release(self) -> None:
        self.session.inspection = None
        self.session.changed.disconnect(self._refresh)
        self.session.opened.disconnect(self._on_opened)
        self._viewer.events.theme.disconnect(self._on_theme)
        self._keys.release()
        for page in self._pages.values():
            page.release()
        self.comparisons.release()
        self.navigator.release()
        self.session.inspect()

    def _next_job(self) -> Job | None:
        """Only the page on show costs time, and a sweep that the user has asked for."""
        self._refresh()
        page = self.tabs.currentWidget()
        assert isinstance(page, Page)
        return page.next_job() or self.sweep.next_job()

    def _refresh(self) -> None:
        for page in self._pages.values():
            page.refresh()
        self.tabs.setTabVisible(self.tabs.indexOf(self.breaks), self._adapt.methods.makes_practice_gaps)

    def _on_opened(self) -> None:
        self.status.tell("")

    def _on_tab(self) -> None:
        self.session.inspect()

    def _on_theme(self) -> None:
        for page in self._pages.values():
            page.use_theme(self._viewer.theme)

    def _visit(self, offset: int) -> None:
        if self.tabs.currentWidget() is not self.breaks:
            self.tabs.setCurrentWidget(self.places)
        (self.breaks if self.tabs.currentWidget() is self.breaks else self.places).list.move_by(offset)

    def _fix(self, fix: Fix) -> None:
        if result := self.session.result:
            self.tabs.setCurrentWidget(self.places)
            pointer = self.navigator.pointer(result)
            if pointer is None and fix is Fix.DELETE:  # A stray key must not remove a whole tree.
                self.places.note.setText("Point at a piece of the mask, then press D.")
            else:
                self.places.fix(fix, pointer)

    def _adopt(self, method: str, settings: Settings) -> None:
        self._adapt.methods.adopt(method, settings)
        self._adapt.run_again()
