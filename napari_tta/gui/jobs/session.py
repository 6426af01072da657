"""The one owner of what is on show. It takes the user's wishes, and decides on the worker's next job."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from enum import Enum, Flag, auto
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_tta.errors import TTAError
from napari_tta.gui.jobs.adapter_pool import AdapterPool
from napari_tta.gui.jobs.rendering import Comparisons, Overlay, RenderedStep, View, render
from napari_tta.gui.jobs.request import Choices, Request
from napari_tta.gui.jobs.result import OpenRun, Result
from napari_tta.gui.jobs.timing import IterationTimer
from napari_tta.gui.jobs.worker import Worker
from napari_tta.gui.layers.anchor import Anchor
from napari_tta.io.marks import checked_marks, obeyed

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.run import Run
    from napari_tta.engine.step import Step

_LIVE_FRAME_SECONDS = 0.9
_PREFETCHED_RUN_SECONDS = 30

Job = tuple[Callable[[], Any], Callable[[Any], None]]
"""Work for the worker's thread, and what takes its result on the GUI thread."""


class State(Enum):
    """How the result on show stands to what the user has asked for."""

    EMPTY = auto()
    """The chosen image has no result."""
    OPENING = auto()
    ADAPTING = auto()
    DRAWING = auto()
    """The step that was asked for is not on show yet."""
    OUTDATED = auto()
    """The result was made with another model or other settings than the controls now say."""
    PAUSED = auto()
    DONE = auto()
    FAILED = auto()
    CLOSED = auto()


class Work(Flag):
    """The kinds of job."""

    ERRAND = auto()
    LESSON = auto()
    OPEN = auto()
    ADVANCE = auto()
    RENDER = auto()
    SCORE = auto()
    INSPECT = auto()
    PREFETCH = auto()
    OF_THE_RUN = OPEN | ADVANCE | RENDER | SCORE
    IN_SPARE_TIME = INSPECT | PREFETCH
    """These give way to any other."""
    ANY = ERRAND | LESSON | OF_THE_RUN | IN_SPARE_TIME


class Session(QObject):
    """The Adapt dock without its looks. `result` is what is on show, and `state` says whether that is up to date."""

    changed = Signal()
    opened = Signal()
    shown = Signal(object)
    """With each new `result`, which may be None."""
    failed = Signal(str)
    closed = Signal()
    passed = Signal()
    """With each pass of the network."""

    def __init__(self) -> None:
        super().__init__()
        self.result: Result | None = None
        self.comparisons = Comparisons()
        self.inspection: Callable[[], Job | None] | None = None
        """Asked for a job whenever the run and its overlays need nothing. Any other job cuts that one short."""
        self.adapters = AdapterPool(self.check)
        self.timer = IterationTimer()
        self._choices: Choices | None = None
        self._to_open: Request | None = None
        self._open: OpenRun | None = None
        self._iterations_left: float = 0
        self._index: int | None = None
        """The step to show; None for the latest."""
        self._overlays: frozenset[Overlay] = frozenset()
        self._live_frame_at: float | None = None
        """During a live run, when it began or last showed a step."""
        self._errands: deque[tuple[Work, Callable[[], Any], Callable[[Any], None]]] = deque()
        self._allowed, self._doing = Work.ANY, Work(0)
        self._scored: set[Hashable] = set()
        self._rendered: set[Hashable] = set()
        self._worker = Worker()
        self._worker.idle.connect(self._next)
        self._worker.failed.connect(self._on_failure)

    @property
    def state(self) -> State:
        if not self._allowed:
            return State.CLOSED
        if Work.RENDER not in self._allowed:
            return State.FAILED
        if self._to_open:
            return State.OPENING if self._iterations_left else State.DRAWING
        if self.current is None:
            return State.EMPTY
        if self._iterations_left:
            return State.ADAPTING
        if self.result is None or self.result.step is not self._view(self.current.run).step:
            return State.DRAWING
        if self.result.request.choices != self._choices:
            return State.OUTDATED
        return State.DONE if self.result.run.is_finished else State.PAUSED

    @property
    def current(self) -> OpenRun | None:
        """The latest run, while its image is the chosen one. It is kept, so that going back to the image shows it."""
        return self._open if self._open and self._is_chosen(self._open.request) else None

    @property
    def index(self) -> int:
        """The step that was asked for, which `result` may not show yet."""
        return self._view(self.current.run).step.index if self.current else 0

    @property
    def latest_request(self) -> Request | None:
        return self._to_open or (self.current.request if self.current else None)

    @property
    def is_running(self) -> bool:
        return self._iterations_left > 0

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy

    @property
    def can_stop(self) -> bool:
        return self.is_running or (self.is_busy and self._doing in Work.SCORE | Work.INSPECT | Work.LESSON)

    def choose(self, choices: Choices | None) -> None:
        """Say what the controls now say. Another image ends the work on this one, and takes its result off show."""
        before, self._choices = self._choices, choices
        if (before and before.image.layer) is not (choices and choices.image.layer):
            self._halt()
            self._show(None)
        self._next()

    def start(self, request: Request, iterations: float = math.inf, *, live: bool = False) -> None:
        """A live run spends little on showing the steps before its last."""
        self._to_open, self._iterations_left, self._index = request, iterations, None
        self._live_frame_at = time.monotonic() if live else None
        self._resume(Work.OF_THE_RUN)

    def change_display(self, **values: Any) -> None:
        """Apply settings that need no new iteration."""
        if (request := self.latest_request) and self._choices and self._choices.method == request.choices.method:
            self._to_open = request.changed(settings=request.choices.settings.changed(**values))
            self._resume(Work.OPEN | Work.SCORE)

    def stop(self) -> None:
        """A paused run can be inspected; a second Stop ends that too."""
        self._allowed &= ~(Work.SCORE | Work.PREFETCH | (Work(0) if self.is_running else Work.INSPECT))
        self._to_open, self._iterations_left = None, 0
        self._interrupt(Work.OPEN | Work.ADVANCE | Work.SCORE | Work.LESSON)

    def show(self, index: int) -> None:
        if self.current:
            self._index = index if index < len(self.current.run.steps) - 1 else None
            self._resume(Work.SCORE)

    def set_overlays(self, overlays: frozenset[Overlay]) -> None:
        if overlays != self._overlays:
            self._overlays = overlays
            self._resume(Work.RENDER | Work.SCORE)

    def obey(self, marks: np.ndarray | None) -> None:
        """Show new marks in the mask at once, ahead of the run that learns from them."""
        if (result := self.result) and marks is not None:
            with suppress(TTAError):  # That run will say what is wrong with them.
                card = result.step.card
                part = checked_marks(result.anchor.cropped(marks), result.mask.shape, card.classes)
                self._show(replace(result, obeying=obeyed(result.arrays[Overlay.MASK], part, card.mask_values)))

    def compare(self, comparisons: Comparisons) -> None:
        self.comparisons = comparisons
        self._interrupt(Work.RENDER | Work.SCORE)

    def inspect(self) -> None:
        """Say that `inspection` has other jobs than before."""
        if self._allowed:
            self._allowed |= Work.INSPECT
        self._interrupt(Work(0))

    def forget(self, layer: object = None) -> None:
        """Drop the run, or only a run that reads that layer. A continual stream goes on."""

        def reads(request: Request) -> bool:
            return layer in (None, request.choices.image.layer, *request.choices.image.other_channels)

        if self._open and reads(self._open.request):
            if self.current:
                self._halt()
            self._open, self.comparisons = None, Comparisons()
            self._show(None)
        if self._to_open and reads(self._to_open):
            self._halt()
        self._next()

    def reset(self) -> None:
        self._errands.append((Work.ERRAND, self.adapters.reset, lambda _: None))
        self.forget()

    def errand(self, job: Callable[[], Any], then: Callable[[Any], None], kind: Work = Work.ERRAND) -> None:
        """Do other work, such as an export, between two iterations. Stop cancels only a `LESSON`."""
        self._errands.append((kind, job, then))
        self._interrupt(Work.SCORE)

    def close(self) -> None:
        if self._allowed:
            self._allowed, self._iterations_left = Work(0), 0
            self._to_open = self._open = self.result = self.inspection = self._choices = None
            self._errands.clear()
            self.adapters = AdapterPool(self.check)
            self._worker.close()
            self.closed.emit()

    def _is_chosen(self, request: Request) -> bool:
        return self._choices is not None and request.choices.image.layer is self._choices.image.layer

    def _view(self, run: "Run") -> View:
        steps = run.steps
        step = steps[-1] if self._index is None else steps[min(self._index, len(steps) - 1)]
        return View(step, self._overlays, self.comparisons)

    def _halt(self) -> None:
        self._to_open, self._iterations_left = None, 0
        if self._allowed:
            self._allowed = Work.ANY
        self._cancel(Work.OF_THE_RUN)

    def _resume(self, interrupted: Work) -> None:
        if self._allowed:
            self._allowed = Work.ANY
        self._interrupt(interrupted)

    def _interrupt(self, kinds: Work) -> None:
        self._cancel(kinds)
        self._next()

    def _cancel(self, kinds: Work) -> None:
        if self.is_busy and self._doing in kinds | Work.IN_SPARE_TIME:
            self._worker.cancel()

    def _next(self) -> None:
        if not self._allowed:
            return
        if not self.is_busy and (job := self._most_urgent()):
            self._doing = job[0]
            self._worker.submit(*job[1:])
        self.changed.emit()

    def _most_urgent(self) -> tuple[Work, Callable[[], Any], Callable[[Any], None]] | None:
        if self._errands:
            return self._errands.popleft()
        if self._to_open:
            return Work.OPEN, partial(self.adapters.open_run, self._to_open), partial(self._on_opened, self._to_open)
        if (current := self.current) is None or Work.RENDER not in self._allowed:
            return None
        run, result, view = current.run, self.result, self._view(current.run)
        if run.is_finished:
            self._iterations_left = 0
        is_hurried = self._live_frame_at is not None and self.is_running and self._index is None
        show = partial(self._on_rendered, current)
        if (result is None or result.view != view) and not (is_hurried and self._is_near_another_frame(run)):
            return Work.RENDER, partial(render, view, scored=view.score_key in self._scored), show
        wants_score = not self.is_running or (Overlay.HEAT_MAP in view.overlays and not is_hurried)
        if Work.SCORE in self._allowed and wants_score and result and result.quality is None:
            return Work.SCORE, partial(render, view, scored=True), show
        if self.is_running:
            return Work.ADVANCE, run.advance, partial(self._on_advanced, run, time.monotonic())
        if Work.INSPECT in self._allowed and self.inspection and (job := self.inspection()):
            return Work.INSPECT, *job
        # So that scrubbing finds the steps ready that a live run has passed over.
        unseen = [step for step in run.steps if step.model_key not in self._rendered]
        if Work.PREFETCH in self._allowed and unseen and self.timer.seconds_in_all(run) < _PREFETCHED_RUN_SECONDS:
            return Work.PREFETCH, lambda: unseen[-1].mask, lambda _: self._rendered.add(unseen[-1].model_key)
        return None

    def _is_near_another_frame(self, run: "Run") -> bool:
        """The last one shown, or the run's end."""
        since = time.monotonic() - (self._live_frame_at or 0)
        return min(since, self.timer.seconds_left(run) or math.inf) < _LIVE_FRAME_SECONDS

    def _on_opened(self, request: Request, opened: "tuple[Adapter, Run, str]") -> None:
        adapter, run, axes = opened
        if self._open is None or self._open.run.image is not run.image:
            self.timer, self._rendered = IterationTimer(), set()
        if self.is_running:
            self._scored.clear()
        anchor = Anchor.of_image(request.choices.image.layer, request.image, axes).of_run(run, adapter.model.path)
        self._to_open, self._open = None, OpenRun(request, adapter, run, anchor)
        self.comparisons = Comparisons()  # Whoever gave them knows whether they fit this run, and gives them again.
        self.opened.emit()

    def _on_advanced(self, run: "Run", started_at: float, step: "Step") -> None:
        self._iterations_left -= 1
        self.timer.note(run.plan[step.index - 1].stage, time.monotonic() - started_at)

    def _on_rendered(self, current: OpenRun, rendered: RenderedStep) -> None:
        self._rendered.add(rendered.step.model_key)
        if rendered.quality is not None:
            self._scored.add(rendered.view.score_key)
        if self._live_frame_at is not None:
            self._live_frame_at = time.monotonic()
        self._show(Result(**vars(current), **vars(rendered)))

    def _show(self, result: Result | None) -> None:
        if result is not self.result:
            self.result = result
            self.shown.emit(result)

    def _on_failure(self, message: str) -> None:
        if self._doing in Work.OF_THE_RUN:
            self._to_open, self._iterations_left = None, 0
        if self._doing in Work.OPEN | Work.ADVANCE | Work.RENDER:
            self._allowed &= Work.ERRAND
        elif self._doing not in Work.ERRAND | Work.LESSON:
            self._allowed &= ~self._doing
        self.failed.emit(message)

    def check(self) -> None:
        """For jobs to call between passes of the network. It ends one that was cancelled."""
        self._worker.check()
        self.passed.emit()
