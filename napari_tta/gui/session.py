"""What the Adapt dock does, apart from how it looks: it decides on the worker's next job."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, Signal

from napari_tta.gui.bench import Bench, Request
from napari_tta.gui.frames import Frame, Overlay, render
from napari_tta.gui.worker import Worker

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.run import Run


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

    def is_working_on(self, layer_id: object) -> bool:
        request = self._to_open or self.request
        return self.is_running and request is not None and request.layer_id == layer_id

    def start(self, request: Request, iterations: float = math.inf) -> None:
        self._to_open, self._iterations_left, self._follows_run, self._may_score = request, iterations, True, True
        self._interrupt("open", "advance", "render", "score")

    def change_display(self, **values: Any) -> None:
        """Apply settings that need no new iteration."""
        if request := self._to_open or self.request:
            self._to_open = replace(request, settings=request.settings.changed(**values))
            self._interrupt("open")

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
        if self.is_busy and self._doing in kinds:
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
        if self._is_stale:
            return "render", partial(render, step, self._overlays, scored=scored), self._on_frame
        if self._may_score and not scored and (Overlay.HEAT_MAP in self._overlays or not self.is_running):
            return "score", partial(render, step, self._overlays, scored=True), self._on_frame
        return ("advance", self.run.advance, self._on_advanced) if self.is_running else None

    def _on_opened(self, opened: "tuple[Adapter, Run]") -> None:
        self.request, self._to_open = self._to_open, None
        self.adapter, self.run = opened
        self.index, self._is_stale = min(self.index, len(self.run.steps) - 1), True
        if self.is_running:
            self._scored.clear()
        self.opened.emit()

    def _on_advanced(self, step: object) -> None:
        self._iterations_left -= 1

    def _on_frame(self, frame: Frame) -> None:
        if frame.quality is not None:
            self._scored.add(frame.step.snapshot.serial)
        self._is_stale = frame.step.index != self.index
        self.frame = frame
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
