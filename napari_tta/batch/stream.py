"""Adapt to cases one after another. The next is read, and the last is saved, meanwhile."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from napari_tta.analysis.topology import count_components
from napari_tta.batch.digests import digest_of
from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.plan import Report, StudyPlan
from napari_tta.batch.results.folder import MaskRecord, NeedsOverwrite
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.saving import DiskFailure, Saver, ending_on_disk_failure
from napari_tta.batch.results.snapshots import load_snapshot, save_snapshot
from napari_tta.batch.results.summary import EDITED, OK, SummaryRow
from napari_tta.engine.adapter import Adapter
from napari_tta.engine.run import StreamState
from napari_tta.errors import OutOfMemory, TTAError
from napari_tta.io.scan import Scan

SNAPSHOT_SECONDS = 60.0


@dataclass(frozen=True, eq=False, repr=False)
class _Place:
    """A point in a stream: with its state or, after a mask was reused, with the way to get there."""

    lineage: str
    carried: StreamState | None
    reached_from: "tuple[_Place, StudyInput] | None" = None


@dataclass(frozen=True)
class _Result:
    mask: Scan
    quality: float
    seconds: float
    carried: StreamState


def run_stream(adapter: Adapter, plan: StudyPlan, tasks: list[PlannedMask], report: Report) -> None:
    """A case that fails gets its cause in its row, and leaves the stream as it was."""
    with ThreadPoolExecutor(1, "napari-tta-read") as reader, ThreadPoolExecutor(1, "napari-tta-save") as writer:
        stream = _Stream(adapter, plan, tasks, report, Saver(writer))
        ahead = reader.submit(stream.read_ahead, tasks[0])
        for task, following in zip(tasks, [*tasks[1:], None], strict=True):
            scan = ahead.result()
            if following:
                ahead = reader.submit(stream.read_ahead, following)
            stream.take(task, scan)
        stream.finish()


class _Stream:
    def __init__(
        self, adapter: Adapter, plan: StudyPlan, tasks: list[PlannedMask], report: Report, saver: Saver
    ) -> None:
        self._adapter, self._plan, self._report, self._saver = adapter, plan, report, saver
        # The folder's own tile, so that masks do not depend on what memory is free today, or on this worker.
        self._settings = plan.spec.settings.resolved().changed(tile=plan.manifest.tile)
        self._place = self._before_unsaved = _Place(plan.manifest.digest, StreamState())
        self._snapshot_path = plan.ledger.snapshot_path(next((task.mask for task in tasks if task.mask), ""))
        self._snapshot_time, self._snapshot_lineage = time.monotonic(), self._place.lineage

    def read_ahead(self, task: PlannedMask) -> Scan | None:
        """What is not read here is read in its turn, and fails there if it must."""
        with suppress(TTAError):
            # The hash comes first: if the file changes in between, its mask is then found to be out of date.
            if task.mask and task.case.digest and not self._plan.reusable(task):
                return self._read(task.case)
        return None

    def take(self, task: PlannedMask, scan: Scan | None) -> None:
        self._adapter.network.before_pass()
        if task.mask and (self._plan.ledger.out / task.mask).exists():
            self._settle()  # Whether it is reused depends on what came before.
        outcome = self._attempt(task, scan)
        if not self._settle():
            outcome = self._attempt(task, scan)
        self._before_unsaved = before = self._place
        if isinstance(outcome, SummaryRow):
            self._report(outcome)
            if outcome.mask:
                self._advance(task.case, None)
        else:
            self._advance(task.case, outcome.carried)
            self._saver.begin(partial(self._save, task, outcome, before.lineage, self._place))

    def finish(self) -> None:
        """With a last snapshot, from which files that are added later go on."""
        self._settle()
        self._save_snapshot(self._place)

    def _settle(self) -> bool:
        """Wait for the last mask. False if it failed, and the stream has therefore gone back to before it."""
        if self._saver.finish() or not self._settings.is_continual:
            return True
        self._place = self._before_unsaved
        return False

    def _advance(self, case: StudyInput, carried: StreamState | None) -> None:
        if self._settings.is_continual:
            lineage = digest_of(self._place.lineage, case.digest)
            self._place = _Place(lineage, carried, None if carried else (self._place, case))

    def _attempt(self, task: PlannedMask, scan: Scan | None) -> SummaryRow | _Result:
        case, plan = task.case, self._plan
        try:
            if case.problem:
                raise TTAError(case.problem)
            if record := plan.reusable(task, self._place.lineage):
                row = SummaryRow.of(record, EDITED if plan.ledger.is_edited(record) else OK, reused=True)
                return replace(row, input=str(case.path))
            scan = scan or self._read(case)
            if self._place.carried is None:
                self._adapter.start(scan)  # An image that does not fit the model is not worth a replay.
        except NeedsOverwrite:
            raise
        except TTAError as error:
            return SummaryRow(str(case.path), status=str(error))
        carried = self._caught_up()
        try:
            return self._adapt(scan, carried)
        except TTAError as error:
            return SummaryRow(str(case.path), status=str(error))

    def _caught_up(self) -> StreamState:
        """The state at this place: from the snapshot or the last state in hand, by replaying the cases since."""
        if self._place.carried:
            return self._place.carried
        snapshot = load_snapshot(self._snapshot_path, self._adapter.hardware.device)
        place, cases = self._place, []
        while place.reached_from and not (snapshot and snapshot[0] == place.lineage):
            cases.append(place.reached_from[1])
            place = place.reached_from[0]
        carried = snapshot[1] if snapshot and place.carried is None else place.carried
        assert carried
        for case in reversed(cases):
            carried = self._adapt(self._read(case), carried).carried
        self._place = _Place(self._place.lineage, carried)
        return carried

    def _read(self, case: StudyInput) -> Scan:
        return case.read(self._plan.spec.settings.axes, self._adapter.model.card.channels)

    def _adapt(self, scan: Scan, carried: StreamState) -> _Result:
        try:
            return self._adapt_with(self._settings.tile, scan, carried)
        except OutOfMemory:
            if not self._plan.manifest.tile_fits_memory:
                raise
        # Outside the handler, whose traceback holds the failed pass's memory.
        return self._adapt_with(0, scan, carried)

    def _adapt_with(self, tile: int, scan: Scan, carried: StreamState) -> _Result:
        adapter, start = self._adapter, time.perf_counter()
        adapter.settings = self._settings.changed(tile=tile)
        adapter.resume(carried)
        try:
            run = adapter.adapt(scan)
            mask, quality = run.workspace.scan.on_grid(run.mask), run.quality
            return _Result(mask, quality, time.perf_counter() - start, adapter.carried())
        finally:
            adapter.reset()

    def _save(self, task: PlannedMask, result: _Result, lineage: str, reached: _Place) -> bool:
        ledger = self._plan.ledger
        try:
            record = MaskRecord(
                input=str(task.case.path),
                mask=task.mask,
                manifest_digest=self._plan.manifest.digest,
                input_digest=task.case.digest,
                lineage=lineage,
                adic=round(result.quality, 4),
                components=count_components(result.mask.data != self._adapter.model.card.mask_values[0]),
                seconds=round(result.seconds, 2),
            )
            with ending_on_disk_failure(ledger.out / task.mask):
                ledger.save(result.mask, record)
        except DiskFailure:
            raise
        except TTAError as error:
            self._report(SummaryRow(str(task.case.path), status=str(error)))
            return False
        if time.monotonic() - self._snapshot_time >= SNAPSHOT_SECONDS:
            self._save_snapshot(reached)
        self._report(SummaryRow.of(record))
        return True

    def _save_snapshot(self, place: _Place) -> None:
        if place.carried and place.lineage != self._snapshot_lineage:
            with ending_on_disk_failure(self._snapshot_path):
                save_snapshot(self._snapshot_path, place.lineage, place.carried, self._adapter.hardware.device)
            self._snapshot_time, self._snapshot_lineage = time.monotonic(), place.lineage
