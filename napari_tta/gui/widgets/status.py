"""A progress bar, and the lines that say what is on show and what went wrong."""

import time

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar, QVBoxLayout, QWidget

from napari_tta.gui.jobs.session import Session, State
from napari_tta.gui.widgets.basics import ERROR_STYLE, plain_label, rich_label, verdict_text

_PER_ITERATION = 100
_PASSES_TO_HALF = 3
_SECONDS_BETWEEN_REPAINTS = 0.5


class Status(QWidget):
    """The verdict and the state of the result on show, and under them the latest message."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._passes = self._steps = 0
        self._refreshed_at = 0.0
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(6)
        self.verdict, self.label, self.message = rich_label(), plain_label(), plain_label()
        self.message.hide()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.bar)
        layout.addWidget(self.verdict)
        layout.addWidget(self.label)
        layout.addWidget(self.message)
        # A progress bar repaints the window at once, which crashes it while napari is removing a layer.
        self._bar_due = QTimer(self)
        self._bar_due.setSingleShot(True)
        self._bar_due.timeout.connect(self._move_bar)
        session.changed.connect(self._refresh)
        session.passed.connect(self._on_pass)
        session.failed.connect(self.complain)
        self._refresh()

    def tell(self, message: str, style: str = "") -> None:
        """The message stays until the next one."""
        self.message.setText(message)
        self.message.setStyleSheet(style)
        self.message.setVisible(bool(message))

    def complain(self, message: str) -> None:
        self.tell(message, ERROR_STYLE)

    def _on_pass(self) -> None:
        self._passes += 1
        # Each repaint composes the whole window, on cores that the network needs.
        if time.monotonic() - self._refreshed_at > _SECONDS_BETWEEN_REPAINTS:
            self._refresh()

    def _move_bar(self) -> None:
        session = self._session
        run = session.current.run if session.current else None
        done = len(run.steps) - 1 if run else 0
        if done != self._steps or not session.is_running:
            self._steps, self._passes = done, 0
        # How many passes an iteration takes is the method's affair, so the bar only nears the next mark.
        within = self._passes / (self._passes + _PASSES_TO_HALF)
        self.bar.setRange(0, _PER_ITERATION * max(1, len(run.plan) if run else 1))
        self.bar.setValue(round(_PER_ITERATION * (done + within)))

    def _refresh(self) -> None:
        session, self._refreshed_at = self._session, time.monotonic()
        self._bar_due.start()
        self.label.setText(caption(session))
        result = session.result if session.state in (State.DONE, State.PAUSED) else None
        self.verdict.setText(verdict_text(result.verdict, result.verdict_reason) if result and result.verdict else "")
        self.verdict.setVisible(bool(self.verdict.text()))


def caption(session: Session) -> str:
    current, result = session.current, session.result
    match session.state:
        case State.OPENING:
            return "Preparing the image…"
        case State.ADAPTING if current:
            run, left = current.run, session.timer.seconds_left(current.run)
            duration = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
            time_left = f", about {duration} left" if left > 1 else ""
            return f"Learning from the image: step {min(len(run.steps), len(run.plan))} of {len(run.plan)}{time_left}…"
        case State.DRAWING:
            return "Drawing the step…"
        case State.OUTDATED:
            return "This mask was made with another model or other settings. Press Run to update it."
        case State.FAILED:
            return "The run failed. The mask is from before that." if result else "The run failed."
        case State.PAUSED | State.DONE if result:
            run, earlier = result.run, result.run.starts_from.images
            built = f", building on {earlier} earlier image{'s' * (earlier > 1)}" if earlier else ""
            done = f"Done{', on a part of the image' if run.image.box else ''}{built}."
            paused = f"Paused after step {len(run.steps) - 1}. Press Run to go on."
            return " ".join([done if run.is_finished else paused, *result.adapter.notes, *run.known_notes])
    return "Loading the model…" if session.is_busy else "Choose an image and a model, then press Run."
