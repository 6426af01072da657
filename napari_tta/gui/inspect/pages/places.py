"""The list of places that deserve a look."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from napari_tta.engine.inspection import Kind, Place, places_of, position_text
from napari_tta.gui.inspect.navigator import Navigator
from napari_tta.gui.inspect.pages.base import Page, PageQuery
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.widgets.basics import button, combo, row
from napari_tta.gui.widgets.position_list import PositionList

_KINDS_HELP = (
    "Suspected gap: two ends face each other. "
    "Closed gap, new merge and lost connection: against the unadapted model. "
    "Low ADIC: passes with dropout disagree."
)


class PlacesPage(Page):
    """Gaps, merges and doubtful spots of the mask on show, the most important first."""

    def __init__(self, session: Session, navigator: Navigator) -> None:
        super().__init__(session)
        self._navigator = navigator
        self._all: list[Place] | None = None
        self.listed: list[Place] = []
        self.kind = combo([("all kinds", None), *((str(kind), kind) for kind in Kind)], _KINDS_HELP)
        self.list = PositionList(["Place", "Position", "Weight"])
        self.previous = button("Previous", "Shift+N", partial(self.list.move_by, -1))
        self.next = button("Next (N)", "Go to the next place.", partial(self.list.move_by, 1))
        self.column.addWidget(row(self.kind, self.previous, self.next, stretch=0))
        self.column.addWidget(self.list, 1)
        self.column.addWidget(self.note)
        self.kind.changed.connect(self._fill)
        self.list.chosen.connect(self._visit)

    def empty(self) -> None:
        self._all = None
        self._fill()

    def depends_on(self, result: Result) -> object:
        return None if self.session.is_running else (result.step, result.strokes)

    def begin(self, result: Result) -> Iterator[PageQuery]:
        yield PageQuery(partial(places_of, result.step, result.mask), self._show)

    def _show(self, places: list[Place]) -> None:
        self._all, counts = places, Counter(place.kind for place in places)
        self.note.setText(" · ".join(f"{kind}: {counts[kind]}" for kind in Kind))
        self._fill()

    def _fill(self) -> None:
        self.listed = [place for place in self._all or [] if self.kind.value in (None, place.kind)]
        step = self.session.result and self.session.result.step
        self.list.fill(
            [[one.kind, position_text(step, one.position), f"{one.weight:.0f}"] for one in self.listed] if step else []
        )
        self.previous.enabled = self.next.enabled = bool(self.listed)
        self._navigator.unmark()

    def _visit(self, number: int) -> None:
        if result := self.session.result:
            self._navigator.visit(result, self.listed[number].position)
