"""The list of places that deserve a look, and the one-key fixes."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from napari_tta.engine.fixes import Fix, stroke_for
from napari_tta.engine.inspection import Kind, Place, places_of, position_text
from napari_tta.errors import TTAError
from napari_tta.gui.inspect.navigator import Navigator
from napari_tta.gui.inspect.pages.base import Page, PageQuery
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.layers.marks import Marks
from napari_tta.gui.widgets.basics import button, combo, row
from napari_tta.gui.widgets.position_list import PositionList

FIX_KEYS = {Fix.JOIN: "J", Fix.DISMISS: "K", Fix.CUT: "C", Fix.DELETE: "D"}
_FIX_HELP = {
    Fix.JOIN: "Close this suspected gap, along the image's own ridge.",
    Fix.DISMISS: "Keep this suspected gap open, and do not list it again.",
    Fix.CUT: "Cut the mask at this place. The key cuts under the pointer, if that is on the mask.",
    Fix.DELETE: "Remove the whole piece at this place. The key removes the piece under the pointer.",
}
_KINDS_HELP = (
    "Suspected gap: a loose end faces another end or a branch. "
    "Closed gap, new merge and lost connection: against the model as it came. Low ADIC: the model is unsure."
)


class PlacesPage(Page):
    """Gaps, merges and doubtful spots of the mask on show, the most important first."""

    def __init__(self, session: Session, navigator: Navigator, marks: Marks) -> None:
        super().__init__(session)
        self._navigator, self._marks = navigator, marks
        self._all: list[Place] = []
        self._after_fix: Place | None = None
        """The place that a fix moved on to. The list stays while the model learns, and then goes on from there."""
        self.listed: list[Place] = []
        self.kind = combo([("all kinds", None), *((str(kind), kind) for kind in Kind)], _KINDS_HELP)
        self.list = PositionList(["Place", "Position", "Weight"])
        self.previous = button("Back", "Go to the previous place. The key is Shift+N.", partial(self.list.move_by, -1))
        self.next = button("Next (N)", "Go to the next place.", partial(self.list.move_by, 1))
        self.fixes = {
            fix: button(fix.value.capitalize(), f"{_FIX_HELP[fix]} The key is {key}.", partial(self.fix, fix))
            for fix, key in FIX_KEYS.items()
        }
        self.column.addWidget(row(self.kind, self.previous, self.next, stretch=0))
        self.column.addWidget(self.list, 1)
        self.column.addWidget(row(*self.fixes.values()))
        self.column.addWidget(self.note)
        self.kind.changed.connect(self._fill)
        self.list.chosen.connect(self._visit)

    def fix(self, fix: Fix, pointer: np.ndarray | None = None) -> None:
        """At the chosen place; or, to cut or delete, at a `pointer` that is on the mask."""
        place, result = self.listed[self.list.current] if self.list.current >= 0 else None, self.session.result
        if fix in (Fix.CUT, Fix.DELETE) and pointer is not None:
            place = None
        try:
            position = place.position if place else pointer
            if result is None or position is None:
                raise TTAError("Point at the mask, or go to a place first.")
            stroke = stroke_for(fix, result.step, result.mask, position, place.gap if place else None)
        except TTAError as error:
            self.note.setText(str(error))
            return
        if place:
            number = self.list.current
            self._all.remove(place)
            self._fill()
            self.list.move_by(min(number + 1, len(self.listed)))
            self._after_fix = self.listed[self.list.current] if self.listed else None
        self._marks.add(result.anchor, *stroke)
        self._marks.catch_up()

    def refresh(self) -> None:
        if not (self._after_fix and self.session.is_running):
            super().refresh()

    def empty(self) -> None:
        if self._after_fix and self.list.current >= 0:
            self._after_fix = self.listed[self.list.current]
        self._all = []
        self._fill()

    def begin(self, result: Result) -> Iterator[PageQuery]:
        yield PageQuery(partial(places_of, result.step, result.mask), self._show)

    def _show(self, places: list[Place]) -> None:
        self._all, counts = places, Counter(place.kind for place in places)
        self.note.setText(" · ".join(f"{kind}: {counts[kind]}" for kind in Kind))
        self._fill()
        wanted, self._after_fix = self._after_fix, None
        if wanted and self.listed and len(wanted.position) == len(self.listed[0].position):
            self.list.move_by(
                1 + int(np.argmin([np.linalg.norm(one.position - wanted.position) for one in self.listed]))
            )

    def _fill(self) -> None:
        self.listed = [place for place in self._all if self.kind.value in (None, place.kind)]
        step = self.session.result and self.session.result.step
        self.list.fill(
            [[one.kind, position_text(step, one.position), f"{one.weight:.0f}"] for one in self.listed] if step else []
        )
        self.previous.enabled = self.next.enabled = bool(self.listed)
        self._navigator.unmark()

    def _visit(self, number: int) -> None:
        if result := self.session.result:
            self._navigator.visit(result, self.listed[number].position)
