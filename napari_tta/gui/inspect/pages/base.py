"""What the Inspect dock's pages share: each describes the result on show, with the worker's help."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_tta.errors import TTAError, explained
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.session import Job, Session
from napari_tta.gui.widgets.basics import plain_label
from napari_tta.gui.widgets.plot import Plot


class PageQuery(NamedTuple):
    """Work for the worker's thread, and what shows its result on a page."""

    work: Callable[[], Any]
    show: Callable[[Any], None]
    on_failure: Callable[[str], None] | None = None
    """Without this, the page says what failed."""


class Page(QWidget):
    """A tab of the Inspect dock. It is emptied and filled again whenever what it depends on changes."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.note = plain_label()
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(4, 6, 4, 4)
        self.column.setSpacing(4)
        self.queries: deque[PageQuery] = deque()
        self._basis: object = object()

    def depends_on(self, result: Result) -> object:
        """The contents are made again when this changes; None while there is nothing to show."""
        return None if self.session.is_running else result.step

    def begin(self, result: Result) -> Iterable[PageQuery]:
        """How to make the contents."""
        raise NotImplementedError

    def empty(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        result = self.session.result
        basis = result and self.depends_on(result)
        if basis != self._basis:
            self._basis = basis
            self.empty()
            self.note.setText("Working…")
            self.queries = deque(self.begin(result) if result and basis else ())
        if basis is None:
            self.note.setText("Waiting for the run to end…" if self.session.is_running else "There is no run yet.")

    def release(self) -> None:
        self._basis, self.queries = None, deque()
        self.empty()

    def next_job(self) -> Job | None:
        return (
            (partial(_attempt, self.queries[0].work), partial(self._on_done, self.queries[0])) if self.queries else None
        )

    def use_theme(self, theme: str) -> None:
        for plot in self.findChildren(Plot):
            plot.use_theme(theme)

    def _on_done(self, query: PageQuery, result: Any) -> None:
        if self.queries and self.queries[0] is query:
            self.queries.popleft()
            if isinstance(result, TTAError):
                (query.on_failure or self.note.setText)(str(result))
            else:
                query.show(result)


def _attempt(work: Callable[[], Any]) -> Any:
    """A failure here is the page's affair, and no failure of the run."""
    try:
        with explained("Cannot inspect this step"):
            return work()
    except TTAError as error:
        return TTAError(str(error))  # Without the traceback, which holds the failed pass's memory.
