"""The adaptation of one image, one iteration at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from napari_tta.calibration.calibration import Calibration
from napari_tta.calibration.verdict import Verdict
from napari_tta.engine.corrections import LEARNING, Marks
from napari_tta.engine.devices.fallback import DeviceFallback
from napari_tta.engine.devices.graphs import Replayer
from napari_tta.engine.devices.memory import fitting_tile
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.layout import Window
from napari_tta.engine.passes.policy import following_shift, statistics_policy
from napari_tta.engine.passes.step_model import StatisticsPolicy, StepModel
from napari_tta.engine.step import Step
from napari_tta.errors import OutOfMemory, TTAError, explained
from napari_tta.methods.base import Method, UpdateResult
from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import AdaptingSettings, Settings, Stage
from napari_tta.preprocessing.prepared import PreparedImage

_SMALLEST_TILE = {2: 128, 3: 32}
_STATISTICS_NOTES = {
    0: "The model keeps its stored statistics, with which it is surest here.",
    1: "The model uses this image's own statistics, with which it is surest here.",
}
_BLEND_NOTE = "The model uses a blend of its stored statistics and this image's."


@dataclass(frozen=True)
class StreamState:
    """What a continual stream hands from one image to the next: the method's state, after so many images."""

    state: Any = None
    images: int = 0


class Iteration(NamedTuple):
    """One planned update. A rerun keeps the steps whose iterations are equal."""

    stage: Stage
    number: int
    """Counted from 1 within the stage."""
    settings: dict[str, Any]
    """The settings that it depends on."""


@dataclass
class _Repeat:
    """A run made again on the device that has replaced its GPU, once and only as far as it is needed."""

    method: Method
    batched: BatchedImage
    inherited: StreamState
    fallback: DeviceFallback | None
    marks: np.ndarray | None
    run: "Run | None" = None

    def until(self, index: int, error: TTAError) -> "Run | None":
        """The repeat with at least that step; None if the error is not the GPU's."""
        fallback = self.fallback
        if not (fallback and fallback.recovers_from(error, self.method.network)):
            return None

        def begin() -> Run:
            method = type(self.method)(fallback.network, self.method.settings)
            return Run(method, self.batched, self.inherited, fallback=fallback, marks=self.marks)

        self.run = self.run or fallback.retrying(begin)
        while len(self.run.steps) <= index:
            self.run.advance()
        return self.run

    def step(self, index: int, error: TTAError) -> Step | None:
        run = self.until(index, error)
        return run.steps[index] if run else None


class Run:
    """The steps of one method on one image. It is also the result: its `mask` is that of the last step so far."""

    def __init__(
        self,
        method: Method,
        batched: BatchedImage,
        inherited: StreamState,
        earlier: "Run | None" = None,
        replayer: Replayer | None = None,
        fallback: DeviceFallback | None = None,
        marks: np.ndarray | None = None,
    ) -> None:
        """Whatever an earlier run on this image has computed that these settings would repeat is taken over.

        `marks` are checked, and on the whole image's grid.
        """
        if batched.network is not method.network:  # The GPU has been replaced.
            tile = method.settings.tile or min(
                batched.tile, fitting_tile(method.network, method.settings.largest_scale)
            )
            batched = BatchedImage(batched.calibration.on(method.network), batched.image, tile, batched.batch_size)
        if fallback and fallback.has_moved and method.network is fallback.network:
            inherited, replayer = replace(inherited, state=fallback.moved(inherited.state)), None
        self.method, self._batched, self.settings, self.inherited = method, batched, method.settings, inherited
        self._replayer, self._fallback = replayer, fallback
        self._repeat = _Repeat(method, batched, inherited, fallback, marks)
        self.starts_from = inherited if self.settings.is_continual else StreamState()
        self.plan = [
            Iteration(stage, number, self.settings.bearing_on(stage))
            for stage in method.stages()
            for number in range(1, self.settings.iterations_of(stage) + 1)
        ]
        self._own_iterations = len(self.plan)
        self._marks = Marks.within(batched.image.box, marks)
        if self._marks and isinstance(self.settings, AdaptingSettings):
            bearing = self.settings.model_dump(include={"views", "guard", "seed"})
            self.plan.append(Iteration(LEARNING, 1, bearing | {"marks": self._marks.digest}))
        self.steps: list[Step] = []
        self._models: list[StepModel] = []
        self._states: dict[int, Any] = {0: method.begin(self.starts_from.state)}
        """By step: only the latest and the ends of stages, since a state is several times the size of the weights."""
        if earlier and earlier._batched is batched:
            self._take_over(earlier)
        else:
            self._append(
                StepModel({}, UpdateResult(batched.network.source_weights), StatisticsPolicy(0, batched.sees_parts))
            )

    @property
    def mask(self) -> np.ndarray:
        return self.steps[-1].mask

    @property
    def probability(self) -> np.ndarray:
        return self.steps[-1].probability

    @property
    def quality(self) -> float:
        return self.steps[-1].quality

    @property
    def verdict(self) -> Verdict:
        """Whether the mask is `good`, needs a `check` or has `failed`."""
        return self.steps[-1].verdict

    @property
    def verdict_reason(self) -> str:
        return self.steps[-1].verdict_reason

    @property
    def calibration(self) -> Calibration:
        return self._batched.calibration

    @property
    def image(self) -> PreparedImage:
        return self._batched.image

    @property
    def tile(self) -> int:
        """The tile size in use, which has shrunk if memory ran out."""
        return self._batched.tile

    @property
    def axes(self) -> str:
        """The input's axes, as given or guessed."""
        return self.image.scan.axes

    @property
    def chosen_card(self) -> dict[str, Any]:
        """The card's fields that calibration chose for this image. As keywords of `load_model` they pin the choice."""
        return dict(self._batched.calibration.fields)

    @property
    def chosen_settings(self) -> dict[str, Any]:
        """The same for the statistics, as keywords of `Adapter`. They are chosen in the first iteration."""
        is_chosen = min(len(self.steps) - 1, self._own_iterations) > 0 and getattr(
            self.settings, "check_statistics", False
        )
        if not (is_chosen and self.method.network.anatomy.batch_norms):
            return {}
        return {"test_statistics": self._models[-1].policy.test_share, "check_statistics": False}

    @property
    def notes(self) -> list[str]:
        """What was chosen for this image, what else the user should know, and last the verdict's reason."""
        reason = self.verdict_reason
        return [*self.known_notes, reason]

    @property
    def known_notes(self) -> list[str]:
        """The notes without the verdict's reason, as far as the steps have been looked at. It computes nothing."""
        collapsed = [str(step.index) for step in self.steps if step.is_known_to_have_collapsed]
        advice = "the source weights with this image's statistics are shown instead. Try a lower learning rate."
        notes = [f"The mask collapsed at step {', '.join(collapsed)}: {advice}"] if collapsed else []
        notes += self._batched.calibration.notes
        notes += self._fallback.network.hardware.notes if self._fallback else ()
        if self.image.levelling and self.image.levelling.is_fading:
            notes.append("Slices or frames that had faded were brightened to match the others.")
        if self._batched.layout.batches and "test_statistics" in (chosen := self.chosen_settings):
            notes.append(_STATISTICS_NOTES.get(chosen["test_statistics"], _BLEND_NOTE))
        return notes

    @property
    def is_finished(self) -> bool:
        return len(self.steps) > len(self.plan)

    def settings_until(self, index: int) -> Settings:
        """The settings of a run that ends with that step."""
        done = Counter(iteration.stage for iteration in self.plan[:index])
        counted = [stage for stage in self.method.stages() if stage.count_setting]
        return self.settings.changed(**{str(stage.count_setting): done[stage] for stage in counted})

    def branch(
        self,
        method: Method,
        tile: int,
        other: tuple[Calibration, PreparedImage] | None = None,
        marks: np.ndarray | None = None,
    ) -> "Run":
        """A new run from the state before this one, on its image or on one in its place. This run stays as it is."""
        batch_size = method.settings.batch_size
        if other is None or (other[1].is_like(self.image) and other[0].is_like(self.calibration)):
            batched = self._batched.with_layout(tile, batch_size)
        else:
            batched = BatchedImage(*other, tile, batch_size)
        return Run(method, batched, self.inherited, self, self._replayer, self._fallback, marks)

    def finish(self) -> "Run":
        while not self.is_finished:
            self.advance()
        return self

    def carried(self) -> StreamState:
        """The state from which the next image of a continual stream starts. It holds nothing of the marks."""
        last = min(len(self.steps) - 1, self._own_iterations)
        if not last or not self._batched.layout.batches:
            return self.starts_from
        if self.settings.is_continual and self.steps[last].has_collapsed:
            return StreamState()
        return StreamState(self._states[last], self.starts_from.images + 1)

    def __iter__(self) -> Iterator[Step]:
        yield from list(self.steps)
        while not self.is_finished:
            yield self.advance()

    def advance(self) -> Step:
        """Do the next iteration. If it fails or is stopped, the run is as it was.

        If memory runs out, the run is made again with smaller tiles, unless the user has set their size. If the GPU
        fails, the finished steps stay, and the run goes on from a repeat of them on the device that replaces it.
        """
        try:
            return self._iterate_within_memory()
        except TTAError as error:
            if not (repeat := self._repeat.until(len(self.steps), error)):
                raise
        vars(self).update(vars(repeat), steps=[*self.steps, repeat.steps[len(self.steps)]])
        self._states, self._models = dict(self._states), list(self._models)
        return self.steps[-1]

    def _iterate_within_memory(self) -> Step:
        try:
            return self._iterate()
        except OutOfMemory:
            dimensions = self._batched.network.card.dimensions
            smaller = int(self._batched.tile * 0.5 ** (1 / dimensions))
            if self.settings.tile or smaller < _SMALLEST_TILE[dimensions]:
                raise
        # Outside the handler, whose traceback holds the failed pass's memory.
        retry = Run(
            self.method,
            self._batched.with_layout(smaller, self._batched.batch_size),
            self.inherited,
            fallback=self._fallback,
            marks=self._repeat.marks,
        )
        while len(retry.steps) <= len(self.steps):
            retry._iterate_within_memory()
        self._batched, self._states = retry._batched, retry._states
        self._models, self.steps = retry._models, retry.steps
        return self.steps[-1]

    def _iterate(self) -> Step:
        done = len(self.steps) - 1
        iteration, state = self.plan[done], self._states[done]
        if iteration.stage == LEARNING:
            with explained("Learning from the marks failed"):
                model = self.steps[-1].taught_model()
            self._states[done + 1] = state
            return self._append(model)
        draws = Draws((self.settings.seed, self.starts_from.images)).at(iteration.stage.draw_key, iteration.number)
        with explained("Adaptation failed"):
            batches, sampled, policy = self._batches(draws)
            method, is_familiar = following_shift(self._batched, self.method)
        update: Any = method.update
        if self._replayer and method.replayable and not policy.pooled:
            update = partial(self._replayer.update, method, policy.test_share)
        outcomes, outcome = {}, self._models[-1].last
        with explained("Adaptation failed"), torch.inference_mode(False), torch.enable_grad():
            for index, windows in enumerate(batches):
                batch = self._batched.batch(windows, policy)
                state, outcome = update(state, batch, iteration.stage, draws.at(index))
                outcomes[windows] = outcome
            if outcome.loss is not None and not (outcome.loss + outcome.weights.sum()).isfinite():
                raise TTAError("Adaptation diverged: lower the learning rate.")
        if iteration.number > 1:
            del self._states[done]
        self._states[done + 1] = state
        return self._append(StepModel(outcomes, outcome, policy, sampled, turns=not is_familiar))

    def _batches(self, draws: Draws) -> tuple[list[tuple[Window, ...]], bool, StatisticsPolicy]:
        """The batches to adapt on, whether they are only a sample, and how their statistics are measured."""
        layout, settings = self._batched.layout, self.settings
        assert isinstance(settings, AdaptingSettings)
        several = len(layout.batches) > 1
        sampled = several and (len(layout.batches) > settings.max_batches or not layout.tiling.is_whole)
        pooled, batches = sampled or self._batched.sees_parts, layout.batches
        if settings.pool_statistics and self._batched.dim_windows and self._batched.network.anatomy.sample_norms:
            pooled = True  # Such norms measure each slice alone, whatever the batch.
        if several and settings.pool_statistics and not pooled:
            # Learning goes better with statistics that are each batch's own.
            pooled, batches = layout.interleaved is None, layout.interleaved or batches
        policy = statistics_policy(self._batched, settings, pooled)
        if not sampled:
            return batches, sampled, policy
        generator = draws.at("batches").on_host()
        return [layout.drawn(generator) for _ in layout.batches[: settings.max_batches]], sampled, policy

    def _append(self, model: StepModel) -> Step:
        index, label, source = len(self.steps), "Source model", None
        if index:
            stage, number, _ = self.plan[index - 1]
            label, source = stage.title if stage == LEARNING else f"{stage.title}, iteration {number}", self.steps[0]
        self._models.append(model)
        self.steps.append(
            Step(index, label, self.settings, source, self._batched, model, self._repeat.step, self._marks)
        )
        return self.steps[-1]

    def _take_over(self, earlier: "Run") -> None:
        same = 0
        while same < min(len(self.plan), len(earlier.plan)) and self.plan[same] == earlier.plan[same]:
            same += 1
        self._states |= {index: state for index, state in earlier._states.items() if 0 < index <= same}
        for model in earlier._models[: max(self._states) + 1]:
            self._append(model)
