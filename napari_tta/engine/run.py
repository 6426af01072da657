"""The adaptation of one image, one iteration at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from napari_tta.calibration.shift import chosen_norms, pace_of
from napari_tta.engine.devices.graphs import Replayer
from napari_tta.engine.passes.batched_image import BatchedImage, StatisticsPolicy, StepModel
from napari_tta.engine.passes.layout import Window
from napari_tta.engine.step import Step
from napari_tta.errors import OutOfMemory, TTAError, explained
from napari_tta.methods.base import Method, UpdateResult
from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import AdaptingSettings, Settings, Stage

SOURCE_STAGE = "Source model"
_SMALLEST_TILE = {2: 128, 3: 32}


@dataclass(frozen=True)
class StreamState:
    """What a stream hands from one image to the next."""

    state: Any = None
    images: int = 0


class Iteration(NamedTuple):
    stage: Stage
    number: int
    settings: dict[str, Any]
    """Those that it depends on."""


class Run:
    """Also the result: `mask`, `probability` and `quality` are those of the last step so far."""

    def __init__(
        self,
        method: Method,
        workspace: BatchedImage,
        inherited: StreamState,
        earlier: "Run | None" = None,
        replayer: Replayer | None = None,
    ) -> None:
        """Whatever an earlier run on this image has computed that these settings would repeat is taken over."""
        self.method, self.workspace, self.settings, self.inherited = method, workspace, method.settings, inherited
        self.replayer = replayer
        self.starts_from = inherited if self.settings.is_continual else StreamState()
        self.plan = [
            Iteration(stage, number, self.settings.bearing_on(stage))
            for stage in method.stages()
            for number in range(1, self.settings.iterations_of(stage) + 1)
        ]
        self.steps: list[Step] = []
        self._states: dict[int, Any] = {0: method.begin(self.starts_from.state)}
        """By step: only the latest and the ends of stages, since a state is several times the size of the weights."""
        if earlier and earlier.workspace is workspace:
            self._take_over(earlier)
        else:
            self._append(
                StepModel({}, UpdateResult(workspace.network.source_weights), StatisticsPolicy(0, workspace.sees_parts))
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
    def axes(self) -> str:
        """Of the input, as given or guessed."""
        return self.workspace.scan.axes

    @property
    def notes(self) -> list[str]:
        """What the user should know of this run, as far as its steps have been looked at."""
        collapsed = [str(step.index) for step in self.steps if step.is_known_to_have_collapsed]
        advice = "the source weights with this image's statistics are shown instead. Try a lower learning rate."
        notes = [f"The mask collapsed at step {', '.join(collapsed)}: {advice}"] if collapsed else []
        wanted = self.settings.test_statistics if isinstance(self.settings, AdaptingSettings) else 0
        if len(self.steps) > 1 and self.steps[-1].snapshot.norms.test_share != wanted:
            notes.append("The stored statistics are kept, since the model seems to do worse with this image's.")
        return notes

    @property
    def is_finished(self) -> bool:
        return len(self.steps) > len(self.plan)

    def settings_until(self, index: int) -> Settings:
        """The settings of a run that ends with that step."""
        done = Counter(iteration.stage for iteration in self.plan[:index])
        counted = [stage for stage in self.method.stages() if stage.count_setting]
        return self.settings.changed(**{str(stage.count_setting): done[stage] for stage in counted})

    def carried(self) -> StreamState:
        if len(self.steps) == 1 or not self.workspace.layout.batches:
            return self.starts_from
        if self.settings.is_continual and self.steps[-1].model is not self.steps[-1].snapshot:
            return StreamState()
        return StreamState(self._states[len(self.steps) - 1], self.starts_from.images + 1)

    def __iter__(self) -> Iterator[Step]:
        yield from list(self.steps)
        while not self.is_finished:
            yield self.advance()

    def advance(self) -> Step:
        """Do the next iteration. If it fails or is stopped, the run is as it was.

        If memory runs out, the run is made again with smaller tiles, unless the user has set their size.
        """
        try:
            return self._iterate()
        except OutOfMemory:
            dimensions = self.workspace.network.card.dimensions
            smaller = int(self.workspace.tile * 0.5 ** (1 / dimensions))
            if self.settings.tile or smaller < _SMALLEST_TILE[dimensions]:
                raise
        # Outside the handler, whose traceback holds the failed pass's memory.
        retry = Run(self.method, self.workspace.with_layout(smaller, self.workspace.batch_size), self.inherited)
        while len(retry.steps) <= len(self.steps):
            retry.advance()
        self.workspace, self._states, self.steps = retry.workspace, retry._states, retry.steps
        return self.steps[-1]

    def _iterate(self) -> Step:
        done = len(self.steps) - 1
        iteration, state = self.plan[done], self._states[done]
        draws = Draws((self.settings.seed, self.starts_from.images)).at(iteration.stage.draw_key, iteration.number)
        with explained("Adaptation failed"):
            batches, sampled, norms = self._batches(draws)
            pace = pace_of(self.workspace, self.settings)
        method = pace.applied_to(self.method)
        update: Any = method.update
        if self.replayer and method.replayable and not norms.pooled:
            update = partial(self.replayer.update, method, norms.test_share)
        outcomes, outcome = {}, self.steps[-1].snapshot.last
        with explained("Adaptation failed"), torch.inference_mode(False), torch.enable_grad():
            for index, windows in enumerate(batches):
                batch = self.workspace.batch(windows, norms)
                state, outcome = update(state, batch, iteration.stage, draws.at(index))
                outcomes[windows] = outcome
            if outcome.loss is not None and not (outcome.loss + outcome.weights.sum()).isfinite():
                raise TTAError("Adaptation diverged: lower the learning rate.")
        if iteration.number > 1:
            del self._states[done]
        self._states[done + 1] = state
        return self._append(StepModel(outcomes, outcome, norms, sampled, turns=not pace.is_familiar))

    def _batches(self, draws: Draws) -> tuple[list[tuple[Window, ...]], bool, StatisticsPolicy]:
        """The batches to adapt on, whether they are only a sample, and how their statistics are measured."""
        layout, settings = self.workspace.layout, self.settings
        assert isinstance(settings, AdaptingSettings)
        several = len(layout.batches) > 1
        sampled = several and (len(layout.batches) > settings.max_batches or not layout.tiling.is_whole)
        pooled, batches = sampled or self.workspace.sees_parts, layout.batches
        if settings.pool_statistics and self.workspace.dim_windows and self.workspace.network.anatomy.sample_norms:
            pooled = True  # Such norms measure each slice alone, whatever the batch.
        if several and settings.pool_statistics and not pooled:
            # Learning goes better with statistics that are each batch's own.
            pooled, batches = layout.interleaved is None, layout.interleaved or batches
        norms = chosen_norms(self.workspace, settings, pooled)
        if not sampled:
            return batches, sampled, norms
        generator = draws.at("batches").on_host()
        return [layout.drawn(generator) for _ in layout.batches[: settings.max_batches]], sampled, norms

    def _append(self, snapshot: StepModel) -> Step:
        index = len(self.steps)
        stage, number = (self.plan[index - 1].stage.title, self.plan[index - 1].number) if index else (SOURCE_STAGE, 0)
        source = self.steps[0] if index else None
        self.steps.append(Step(index, stage, number, self.settings, self.workspace, snapshot, source))
        return self.steps[-1]

    def _take_over(self, earlier: "Run") -> None:
        same = 0
        while same < min(len(self.plan), len(earlier.plan)) and self.plan[same] == earlier.plan[same]:
            same += 1
        self._states |= {index: state for index, state in earlier._states.items() if 0 < index <= same}
        for step in earlier.steps[: max(self._states) + 1]:
            self._append(step.snapshot)
