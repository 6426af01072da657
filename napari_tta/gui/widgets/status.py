"""A progress bar, and one line that says what is going on or what went wrong."""

import time

from qtpy.QtWidgets import QProgressBar, QVBoxLayout, QWidget

from napari_tta.gui.jobs.session import Session
from napari_tta.gui.widgets.basics import ERROR_STYLE, plain_label

_PER_ITERATION = 100
_PASSES_TO_HALF = 3
_SECONDS_BETWEEN_REPAINTS = 0.5


class Status(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._message, self._passes, self._steps = "", 0, 0
        self._refreshed_at = 0.0
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(6)
        self.label = plain_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.bar)
        layout.addWidget(self.label)
        session.changed.connect(self._refresh)
        session.passed.connect(self._on_pass)
        session.failed.connect(self.complain)
        self._refresh()

    def tell(self, message: str, style: str = "") -> None:
        """The message stays until the next one; an empty one gives the line back to the run."""
        self._message = message
        self.label.setStyleSheet(style)
        self._refresh()

    def complain(self, message: str) -> None:
        self.tell(message, ERROR_STYLE)

    def _on_pass(self) -> None:
        self._passes += 1
        # Each repaint composes the whole window, on cores that the network needs.
        if time.monotonic() - self._refreshed_at > _SECONDS_BETWEEN_REPAINTS:
            self._refresh()

    def _refresh(self) -> None:
        session, run, self._refreshed_at = self._session, self._session.run, time.monotonic()
        done = len(run.steps) - 1 if run else 0
        if done != self._steps or not session.is_running:
            self._steps, self._passes = done, 0
        # How many passes an iteration takes is the method's affair, so the bar only nears the next mark.
        within = self._passes / (self._passes + _PASSES_TO_HALF)
        self.bar.setRange(0, _PER_ITERATION * max(1, len(run.plan) if run else 1))
        self.bar.setValue(round(_PER_ITERATION * (done + within)))
        self.label.setText(self._message or self._activity())

    def _activity(self) -> str:
        session, run = self._session, self._session.run
        if session.is_opening:
            return "Preparing the image…"
        if run is None or session.adapter is None:
            return "Loading the model…" if session.is_busy else "Choose a model and an image, then press Run."
        done = len(run.steps) - 1
        if session.is_running and not run.is_finished:
            left = session.seconds_left or 0
            time_left = (
                f", about {left / 60:.0f} min left" if left > 90 else f", about {left:.0f} s left" if left > 1 else ""
            )
            return f"Adapting: iteration {done + 1} of {len(run.plan)}{time_left}…"
        earlier = run.starts_from.images
        start = (
            f"the weights adapted to {earlier} earlier image{'s' * (earlier > 1)}" if earlier else "the source weights"
        )
        part = " on a part" if run.workspace.subject.box else ""
        state = (
            f"Done{part}, from {start}." if run.is_finished else f"Paused after iteration {done}: Run or Step goes on."
        )
        return " ".join([state, *session.adapter.notes, *run.notes])
