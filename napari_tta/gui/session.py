"""What the Adapt dock does, apart from how it looks: it decides on the worker's next job."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, Signal

from napari_tta.gui.bench import Bench, Request
from napari_tta.gui.frames import Frame, Overlay, render
from napari_tta.gui.pace import Pace
from napari_tta.gui.worker import Worker

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.run import Run
    from napari_tta.engine.step import Step

_LIVE_FRAME_SECONDS = 0.9
_PREPARED_RUN_SECONDS = 30


class Session(QObject):
    changed = Signal()
    opened = Signal()
    frame_ready = Signal(object)
    failed = Signal(str)
    run_failed = Signal()
    passed = Signal()
    """With each pass of the network."""

    def __init__(self) -> None:
        super().__init__()
        self.request: Request | None = None
        self.adapter: Adapter | None = None
        self.run: Run | None = None
        self.frame: Frame | None = None
        self.index = 0
        """The step to show."""
        self._worker = Worker()
        self.bench = Bench(self._before_pass)
        self._overlays: frozenset[Overlay] = frozenset()
        self._errands: deque[tuple[Callable[[], Any], Callable[[Any], None]]] = deque()
        self._to_open: Request | None = None
        self._iterations_left: float = 0
        self._follows_run = self._is_stale = self._may_score = self.is_closed = False
        self._scored: set[int] = set()
        self._seen: set[int] = set()
        self._is_live, self._shown_at, self._pace = False, 0.0, Pace()
        self._doing = ""
        self._worker.idle.connect(self._next)
        self._worker.failed.connect(self._on_failure)

    @property
    def is_running(self) -> bool:
        return self._iterations_left > 0

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy

    @property
    def is_scoring(self) -> bool:
        return self.is_busy and self._doing == "score"

    @property
    def is_opening(self) -> bool:
        return self.is_running and self._to_open is not None

    @property
    def latest_request(self) -> Request | None:
        return self._to_open or self.request

    @property
    def seconds_left(self) -> float | None:
        return self._pace.seconds_for(self.run.plan[len(self.run.steps) - 1 :]) if self.run else None

    @property
    def seconds_in_all(self) -> float | None:
        return self._pace.seconds_for(self.run.plan) if self.run else None

    def start(self, request: Request, iterations: float = math.inf, *, live: bool = False) -> None:
        """A live run spends little on showing the steps before its last."""
        self._is_live, self._shown_at = live, time.monotonic()
        self._to_open, self._iterations_left, self._follows_run, self._may_score = request, iterations, True, True
        self._interrupt("open", "advance", "render", "score")

    def change_display(self, **values: Any) -> None:
        """Apply settings that need no new iteration."""
        if request := self.latest_request:
            self._to_open = replace(request, settings=request.settings.changed(**values))
            self._interrupt("open", "score")

    def stop(self) -> None:
        self._to_open, self._iterations_left, self._may_score = None, 0, False
        self._interrupt("open", "advance", "score")

    def show(self, index: int) -> None:
        if self.run:
            self.index, self._is_stale, self._may_score = index, True, True
            self._follows_run = index == len(self.run.steps) - 1
            self._interrupt("score")

    def set_overlays(self, overlays: frozenset[Overlay]) -> None:
        if overlays - self._overlays:
            self._is_stale = self._may_score = True
        if Overlay.HEAT_MAP in overlays - self._overlays:
            self._scored.clear()
        self._overlays = overlays
        self._interrupt(*(("render", "score") if self._is_stale else ()))

    def reset(self) -> None:
        self.request = self.adapter = self.run = self.frame = self._to_open = None
        self.index, self._iterations_left = 0, 0
        self._errands.append((self.bench.reset, lambda _: None))
        self._interrupt("open", "advance", "render", "score")

    def errand(self, job: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Do other work, such as an export, between two iterations. Stop does not cancel it."""
        self._errands.append((job, then))
        self._interrupt("score")

    def close(self) -> None:
        self.is_closed = True
        self.request = self.adapter = self.run = self.frame = None
        self.bench = Bench(self._before_pass)
        self._worker.close()

    def _interrupt(self, *kinds: str) -> None:
        if self.is_busy and self._doing in (*kinds, "prepare"):
            self._worker.cancel()
        self._next()

    def _next(self) -> None:
        if self.is_closed:
            return
        if not self.is_busy and (job := self._most_urgent()):
            self._doing = job[0]
            self._worker.submit(*job[1:])
        self.changed.emit()

    def _most_urgent(self) -> tuple[str, Callable[[], Any], Callable[[Any], None]] | None:
        if self._errands:
            return "errand", *self._errands.popleft()
        if self._to_open:
            return "open", partial(self.bench.open_run, self._to_open), self._on_opened
        if self.run is None:
            return None
        if self.run.is_finished:
            self._iterations_left = 0
        if self._follows_run and self.index != len(self.run.steps) - 1:
            self.index, self._is_stale = len(self.run.steps) - 1, True
        step = self.run.steps[self.index]
        scored = step.snapshot.serial in self._scored
        hurried = self._is_live and self.is_running and self._follows_run
        if self._is_stale and not (hurried and time.monotonic() - self._shown_at < _LIVE_FRAME_SECONDS):
            return "render", partial(render, step, self._overlays, scored=scored), self._on_frame
        if (
            self._may_score
            and not scored
            and (not self.is_running or (Overlay.HEAT_MAP in self._overlays and not hurried))
        ):
            return "score", partial(render, step, self._overlays, scored=True), self._on_frame
        if self.is_running:
            return "advance", self.run.advance, partial(self._on_advanced, time.monotonic())
        # So that scrubbing finds the steps ready that a live run has passed over.
        unseen = [one for one in self.run.steps if one.snapshot.serial not in self._seen]
        if unseen and self._may_score and (self.seconds_in_all or 0) < _PREPARED_RUN_SECONDS:
            return "prepare", partial(render, unseen[-1], frozenset(), scored=False), self._on_prepared
        return None

    def _on_opened(self, opened: "tuple[Adapter, Run]") -> None:
        self.request, self._to_open = self._to_open, None
        if self.run is None or self.run.workspace is not opened[1].workspace:
            self._pace, self._seen = Pace(), set()
        self.adapter, self.run = opened
        self.index, self._is_stale = min(self.index, len(self.run.steps) - 1), True
        if self.is_running:
            self._scored.clear()
        self.opened.emit()

    def _on_advanced(self, started_at: float, step: "Step") -> None:
        self._iterations_left -= 1
        self._pace.note(step.stage, time.monotonic() - started_at)

    def _on_prepared(self, frame: Frame) -> None:
        self._seen.add(frame.step.snapshot.serial)

    def _on_frame(self, frame: Frame) -> None:
        if frame.quality is not None:
            self._scored.add(frame.step.snapshot.serial)
        self._is_stale = frame.step.index != self.index
        self.frame, self._shown_at = frame, time.monotonic()
        self._on_prepared(frame)
        self.frame_ready.emit(frame)

    def _on_failure(self, message: str) -> None:
        if self._doing != "errand":
            was_adapting = self.is_running or self._doing == "render"
            self._to_open, self._iterations_left = None, 0
            self._is_stale = self._may_score = self._follows_run = False
            if was_adapting:
                self.run_failed.emit()
        self.failed.emit(message)

    def _before_pass(self) -> None:
        self._worker.check()
        self.passed.emit()
