"""The slider over a run's steps."""

from magicgui.widgets import Slider
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.widgets.basics import button, plain_label, row

_PLAY_INTERVAL_MS = 600


class Timeline(QWidget):
    """The slider says which step is asked for, and its label which is on show."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.slider = Slider(
            min=0,
            max=0,
            readout=False,
            tooltip="Step 0 is the model as it came. Each later step has learned more from this image.",
        )
        self.play = button("Play", "Play the steps from the start.", self._toggle_play)
        self.play.native.setFixedWidth(56)
        self.label = plain_label()
        self.label.setWordWrap(False)
        self._timer = QTimer(self)
        self._timer.setInterval(_PLAY_INTERVAL_MS)
        self._timer.timeout.connect(self._play_next)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(row(self.play, self.slider, stretch=1))
        layout.addWidget(self.label)
        self.slider.changed.connect(lambda index: session.show(index))
        session.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        current, result = self._session.current, self._session.result
        steps = len(current.run.steps) if current else 0
        with self.slider.changed.blocked():
            self.slider.max = max(0, steps - 1)
            self.slider.value = self._session.index
        self.label.setText(_caption(result) if result else "No steps yet")
        self.label.setToolTip(result.step.label if result else "")
        self.slider.enabled = self.play.enabled = steps > 1
        if steps < 2:
            self._set_playing(False)

    def _toggle_play(self) -> None:
        if not self._timer.isActive() and self.slider.value == self.slider.max:
            self.slider.value = 0
        self._set_playing(not self._timer.isActive())

    def _play_next(self) -> None:
        # It waits, so that it skips no step whose overlays take time.
        if not self._session.is_busy:
            self.slider.value = int(min(self.slider.value + 1, self.slider.max))
            self._set_playing(self.slider.value < self.slider.max)

    def _set_playing(self, playing: bool) -> None:
        (self._timer.start if playing else self._timer.stop)()
        self.play.text = "Pause" if playing else "Play"


def _caption(result: Result) -> str:
    index = result.step.index
    return f"Step {index} of {len(result.run.plan)}" + ("" if index else ": the model as it came")
