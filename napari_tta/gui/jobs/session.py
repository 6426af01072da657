"""What the Adapt dock does, apart from how it looks: it decides on the worker's next job."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, Signal

from napari_tta.gui.jobs.adapter_pool import AdapterPool, Request
from napari_tta.gui.jobs.rendering import Comparisons, Overlay, RenderedStep, render
from napari_tta.gui.jobs.timing import IterationTimer
from napari_tta.gui.jobs.worker import Worker

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.run import Run
    from napari_tta.engine.step import Step

_LIVE_FRAME_SECONDS = 0.9
_PREPARED_RUN_SECONDS = 30
_OF_THE_RUN = ("open", "advance", "render", "score")
_IN_SPARE_TIME = ("inspect", "prepare")
"""Jobs that give way to any other."""

Job = tuple[Callable[[], Any], Callable[[Any], None]]
"""Work for the worker's thread, and what takes its result on the GUI thread."""


class Session(QObject):
    changed = Signal()
    opened = Signal()
    frame_ready = Signal(object)
    failed = Signal(str)
    run_failed = Signal()
    closed = Signal()
    passed = Signal()
    """With each pass of the network."""

    def __init__(self) -> None:
        super().__init__()
        self.request: Request | None = None
        self.adapter: Adapter | None = None
        self.run: Run | None = None
        self.frame: RenderedStep | None = None
        self.index = 0
        """The step to show."""
        self.comparisons = Comparisons()
        self.inspection: Callable[[], Job | None] | None = None
        """Asked for a job whenever the run and its overlays need nothing. Any other job cuts that one short."""
        self._worker = Worker()
        self.adapters = AdapterPool(self._before_pass)
        self._overlays: frozenset[Overlay] = frozenset()
        self._errands: deque[Job] = deque()
        self._to_open: Request | None = None
        self._iterations_left: float = 0
        self._follows_run = self._is_stale = self._may_score = self._may_inspect = self.is_closed = False
        self._scored: set[Hashable] = set()
        self._seen: set[Hashable] = set()
        self._is_live, self._shown_at, self._pace = False, 0.0, IterationTimer()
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
        return self.is_busy and self._doing in ("score", "inspect")

    @property
    def is_opening(self) -> bool:
        return self.is_running and self._to_open is not None

    @property
    def step(self) -> "Step | None":
        """The one to show."""
        return self.run.steps[self.index] if self.run else None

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
        self._may_inspect = True
        self._interrupt(*_OF_THE_RUN)

    def change_display(self, **values: Any) -> None:
        """Apply settings that need no new iteration."""
        if request := self.latest_request:
            # The panel may be showing another method's settings by now.
            own = {name: value for name, value in values.items() if name in request.settings.descriptions()}
            self._to_open = replace(request, settings=request.settings.changed(**own))
            self._may_inspect = True
            self._interrupt("open", "score")

    def stop(self) -> None:
        """A paused run can be inspected; a second Stop ends that too."""
        self._may_inspect = self.is_running
        self._to_open, self._iterations_left, self._may_score = None, 0, False
        self._interrupt("open", "advance", "score")

    def show(self, index: int) -> None:
        if self.run:
            self.index, self._is_stale, self._may_score = index, True, True
            self._may_inspect = True
            self._follows_run = index == len(self.run.steps) - 1
            self._interrupt("score")

    def set_overlays(self, overlays: frozenset[Overlay]) -> None:
        if overlays - self._overlays:
            self._is_stale = self._may_score = True
        if Overlay.HEAT_MAP in overlays - self._overlays:
            self._scored.clear()
        self._overlays = overlays
        self._interrupt(*(("render", "score") if self._is_stale else ()))

    def compare(self, comparisons: Comparisons) -> None:
        self.comparisons, self._is_stale = comparisons, True
        self._interrupt("render", "score")

    def inspect(self) -> None:
        """Say that `inspection` has other jobs than before."""
        self._may_inspect = True
        self._interrupt()

    def forget_run(self, *, keep_next: bool = False) -> None:
        """A continual stream goes on, and with `keep_next` so does a run that is being opened."""
        upcoming = self._to_open, self._iterations_left
        self._drop_run()
        if keep_next:
            self._to_open, self._iterations_left = upcoming
        self._interrupt(*_OF_THE_RUN)

    def reset(self) -> None:
        self._errands.append((self.adapters.reset, lambda _: None))
        self.forget_run()

    def errand(self, job: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Do other work, such as an export, between two iterations. Stop does not cancel it."""
        self._errands.append((job, then))
        self._interrupt("score")

    def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed, self.inspection = True, None
        self._drop_run()
        self._errands.clear()
        self.adapters = AdapterPool(self._before_pass)
        self._worker.close()
        self.closed.emit()

    @property
    def _is_near_another_frame(self) -> bool:
        """The last one shown, or the run's end."""
        return min(time.monotonic() - self._shown_at, self.seconds_left or math.inf) < _LIVE_FRAME_SECONDS

    def _drop_run(self) -> None:
        self.request = self.adapter = self.run = self.frame = self._to_open = None
        self.index, self._iterations_left, self.comparisons = 0, 0, Comparisons()

    def _interrupt(self, *kinds: str) -> None:
        if self.is_busy and self._doing in (*kinds, *_IN_SPARE_TIME):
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
            return "open", partial(self.adapters.open_run, self._to_open), self._on_opened
        if self.run is None:
            return None
        if self.run.is_finished:
            self._iterations_left = 0
        if self._follows_run and self.index != len(self.run.steps) - 1:
            self.index, self._is_stale = len(self.run.steps) - 1, True
        step = self.run.steps[self.index]
        scored = step.snapshot.serial in self._scored
        hurried = self._is_live and self.is_running and self._follows_run
        if self._is_stale and not (hurried and self._is_near_another_frame):
            return "render", partial(render, step, self._overlays, self.comparisons, scored=scored), self._on_frame
        if (
            self._may_score
            and not scored
            and (not self.is_running or (Overlay.HEAT_MAP in self._overlays and not hurried))
        ):
            return "score", partial(render, step, self._overlays, self.comparisons, scored=True), self._on_frame
        if self.is_running:
            return "advance", self.run.advance, partial(self._on_advanced, time.monotonic())
        if self._may_inspect and self.inspection and (job := self.inspection()):
            return "inspect", *job
        # So that scrubbing finds the steps ready that a live run has passed over.
        unseen = [one for one in self.run.steps if one.snapshot.serial not in self._seen]
        if unseen and self._may_score and (self.seconds_in_all or 0) < _PREPARED_RUN_SECONDS:
            return "prepare", partial(render, unseen[-1], frozenset(), Comparisons(), scored=False), self._on_prepared
        return None

    def _on_opened(self, opened: "tuple[Adapter, Run]") -> None:
        self.request, self._to_open = self._to_open, None
        if self.run is None or self.run.workspace is not opened[1].workspace:
            self._pace, self._seen = IterationTimer(), set()
        self.adapter, self.run = opened
        self.comparisons = Comparisons()  # Whoever gave them knows whether they fit this run, and gives them again.
        self.index, self._is_stale = min(self.index, len(self.run.steps) - 1), True
        if self.is_running:
            self._scored.clear()
        self.opened.emit()

    def _on_advanced(self, started_at: float, step: "Step") -> None:
        self._iterations_left -= 1
        self._pace.note(step.stage, time.monotonic() - started_at)

    def _on_prepared(self, frame: RenderedStep) -> None:
        self._seen.add(frame.step.snapshot.serial)

    def _on_frame(self, frame: RenderedStep) -> None:
        if frame.quality is not None:
            self._scored.add(frame.step.snapshot.serial)
        self._is_stale = frame.step is not self.step
        self.frame, self._shown_at = frame, time.monotonic()
        self._on_prepared(frame)
        self.frame_ready.emit(frame)

    def _on_failure(self, message: str) -> None:
        if self._doing not in ("errand", "inspect"):
            was_adapting = self.is_running or self._doing == "render"
            self._to_open, self._iterations_left = None, 0
            self._is_stale = self._may_score = self._follows_run = False
            if was_adapting:
                self.run_failed.emit()
        self._may_inspect &= self._doing != "inspect"
        self.failed.emit(message)

    def _before_pass(self) -> None:
        self._worker.check()
        self.passed.emit()
