"""Adapt to inputs one after another. The next is read, and the last is saved, meanwhile."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from napari_tta.analysis.series import MaskSeries
from napari_tta.batch.digests import digest_of
from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.plan import RowCallback, StudyPlan
from napari_tta.batch.results.folder import MaskRecord, NeedsOverwrite
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.saving import BackgroundSaver, DiskFailure, ending_on_disk_failure
from napari_tta.batch.results.snapshots import load_snapshot, save_snapshot
from napari_tta.batch.results.summary import SummaryRow
from napari_tta.engine.adapter import Adapter
from napari_tta.engine.run import StreamState
from napari_tta.errors import OutOfMemory, TTAError
from napari_tta.io.marks import saved_marks
from napari_tta.io.scan import Scan
from napari_tta.stored import PACKAGE_VERSION

SNAPSHOT_SECONDS = 60.0


@dataclass(frozen=True, eq=False, repr=False)
class _Position:
    """A point in a continual stream.

    After a reused mask it has no state, but the position and the input from which a replay would reach it.
    """

    lineage: str
    state: StreamState | None
    reached_from: "tuple[_Position, StudyInput] | None" = None


@dataclass(frozen=True)
class _Segmentation:
    """One input's mask on its own grid, with its ADIC, its verdict and the stream's state after it."""

    mask: Scan
    quality: float
    words: dict[str, Any]
    """The record's verdict, reason and notes."""
    seconds: float
    state: StreamState
    marks_digest: str = ""


def run_stream(adapter: Adapter, plan: StudyPlan, planned_masks: list[PlannedMask], report: RowCallback) -> None:
    """An input that fails gets its cause in its row, and leaves the stream as it was."""
    with ThreadPoolExecutor(1, "napari-tta-read") as reader, ThreadPoolExecutor(1, "napari-tta-save") as writer:
        stream = _Stream(adapter, plan, planned_masks, report, BackgroundSaver(writer))
        ahead = reader.submit(stream.read_ahead, planned_masks[0])
        for planned, following in zip(planned_masks, [*planned_masks[1:], None], strict=True):
            scan = ahead.result()
            if following:
                ahead = reader.submit(stream.read_ahead, following)
            stream.take(planned, scan)
        stream.finish()


class _Stream:
    """Takes inputs in order, reuses or makes their masks, and keeps the continual state and its snapshot."""

    def __init__(
        self,
        adapter: Adapter,
        plan: StudyPlan,
        planned_masks: list[PlannedMask],
        report: RowCallback,
        saver: BackgroundSaver,
    ) -> None:
        self._adapter, self._plan, self._report, self._saver = adapter, plan, report, saver
        # The folder's own tile, so that masks do not depend on what memory is free today, or on this worker.
        self._settings = plan.spec.settings.resolved().changed(tile=plan.manifest.tile)
        adapter.study_calibration = plan.manifest.calibration
        self._position = self._before_unsaved = _Position(plan.manifest.digest, StreamState())
        first_mask = next((planned.mask for planned in planned_masks if planned.mask), "")
        self._snapshot_path = plan.results.snapshot_path(first_mask)
        self._snapshot_time, self._snapshot_lineage = time.monotonic(), self._position.lineage

    def read_ahead(self, planned: PlannedMask) -> Scan | None:
        """What is not read here is read in its turn, and fails there if it must."""
        with suppress(TTAError):
            # The hash comes first: if the file changes in between, its mask is then found to be out of date.
            if planned.mask and planned.input.digest and not self._plan.reusable(planned):
                return self._read(planned.input)
        return None

    def take(self, planned: PlannedMask, scan: Scan | None) -> None:
        self._adapter.network.before_pass()
        if planned.mask and (self._plan.results.out / planned.mask).exists():
            self._settle()  # Whether it is reused depends on what came before.
        outcome = self._attempt(planned, scan)
        if not self._settle():
            outcome = self._attempt(planned, scan)
        self._before_unsaved = before = self._position
        if isinstance(outcome, SummaryRow):
            self._report(outcome)
            if outcome.mask:
                self._advance(planned.input, None)
        else:
            self._advance(planned.input, outcome.state)
            self._saver.begin(partial(self._save, planned, outcome, before.lineage, self._position))

    def finish(self) -> None:
        """With a last snapshot, from which files that are added later go on."""
        self._settle()
        self._save_snapshot(self._position)

    def _settle(self) -> bool:
        """Wait for the last mask. False if it failed, and the stream has therefore gone back to before it."""
        if self._saver.finish() or not self._settings.is_continual:
            return True
        self._position = self._before_unsaved
        return False

    def _advance(self, study_input: StudyInput, state: StreamState | None) -> None:
        if self._settings.is_continual:
            lineage = digest_of(self._position.lineage, study_input.digest)
            self._position = _Position(lineage, state, None if state else (self._position, study_input))

    def _attempt(self, planned: PlannedMask, scan: Scan | None) -> SummaryRow | _Segmentation:
        study_input, plan = planned.input, self._plan
        try:
            if study_input.problem:
                raise TTAError(study_input.problem)
            if record := plan.reusable(planned, self._position.lineage):
                row = SummaryRow.standing(record, plan.results, plan.manifest.digest)
                return replace(row, input=str(study_input.path), image=study_input.name, reused=True)
            scan = scan or self._read(study_input)
            marks_digest = plan.results.marks_digest(planned.mask)
            marks = saved_marks(plan.results.out / planned.mask, scan, self._adapter.model.card.classes)
            if self._position.state is None:
                self._adapter.start(scan)  # An image that does not fit the model is not worth a replay.
        except NeedsOverwrite:
            raise
        except TTAError as error:
            return SummaryRow.failure(study_input, error)
        state = self._caught_up()
        try:
            return replace(self._adapt(scan, state, marks), marks_digest=marks_digest)
        except TTAError as error:
            return SummaryRow.failure(study_input, error)

    def _caught_up(self) -> StreamState:
        """The state at this position: from the snapshot or the last state in hand, by replaying the inputs since."""
        if self._position.state:
            return self._position.state
        snapshot = load_snapshot(self._snapshot_path, self._adapter.method, self._adapter.hardware.device)
        position, study_inputs = self._position, []
        while position.reached_from and not (snapshot and snapshot[0] == position.lineage):
            study_inputs.append(position.reached_from[1])
            position = position.reached_from[0]
        state = snapshot[1] if snapshot and position.state is None else position.state
        assert state
        for study_input in reversed(study_inputs):
            state = self._adapt(self._read(study_input), state).state
        self._position = _Position(self._position.lineage, state)
        return state

    def _read(self, study_input: StudyInput) -> Scan:
        chosen = self._plan.spec.settings
        return study_input.read(chosen.axes, chosen.channel, self._adapter.model.card.image_channels)

    def _adapt(self, scan: Scan, state: StreamState, marks: np.ndarray | None = None) -> _Segmentation:
        try:
            return self._adapt_with(self._settings.tile, scan, state, marks)
        except OutOfMemory:
            if not self._plan.manifest.tile_fits_memory:
                raise
        # Outside the handler, whose traceback holds the failed pass's memory.
        return self._adapt_with(0, scan, state, marks)

    def _adapt_with(self, tile: int, scan: Scan, state: StreamState, marks: np.ndarray | None) -> _Segmentation:
        adapter, start = self._adapter, time.perf_counter()
        adapter.settings = self._settings.changed(tile=tile)
        adapter.resume(state)
        try:
            run = adapter.adapt(scan, marks=marks)
            mask, quality = run.image.scan.on_grid(run.mask), run.quality
            words = {"verdict": run.verdict, "reason": run.verdict_reason, "notes": " ".join(run.known_notes)}
            return _Segmentation(mask, quality, words, time.perf_counter() - start, adapter.carried())
        finally:
            adapter.reset()

    def _save(self, planned: PlannedMask, result: _Segmentation, lineage: str, reached: _Position) -> bool:
        results = self._plan.results
        try:
            record = MaskRecord(
                input=str(planned.input.path),
                image=planned.input.name,
                mask=planned.mask,
                manifest_digest=self._plan.manifest.digest,
                input_digest=planned.input.digest,
                lineage=lineage,
                adic=round(result.quality, 4),
                **result.words,
                components=MaskSeries.of(result.mask).components(self._adapter.model.card.mask_values[0]),
                seconds=round(result.seconds, 2),
                version=PACKAGE_VERSION,
                marks_digest=result.marks_digest,
            )
            with ending_on_disk_failure(results.out / planned.mask):
                record = results.save(result.mask, record)
        except DiskFailure:
            raise
        except TTAError as error:
            self._report(SummaryRow.failure(planned.input, error))
            return False
        if time.monotonic() - self._snapshot_time >= SNAPSHOT_SECONDS:
            self._save_snapshot(reached)
        self._report(SummaryRow.of(record))
        return True

    def _save_snapshot(self, position: _Position) -> None:
        if position.state and position.lineage != self._snapshot_lineage:
            with ending_on_disk_failure(self._snapshot_path):
                save_snapshot(self._snapshot_path, position.lineage, position.state, self._adapter.hardware.device)
            self._snapshot_time, self._snapshot_lineage = time.monotonic(), position.lineage
