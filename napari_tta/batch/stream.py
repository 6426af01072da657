"""Adapt to cases one after another. The next is read, and the last is saved, meanwhile."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from napari_tta.batch.cases import Case
from napari_tta.batch.digests import digest_of
from napari_tta.batch.job import Job, Report
from napari_tta.batch.ledger import NeedsOverwrite, Record
from napari_tta.batch.outputs import Task
from napari_tta.batch.saving import DiskFailure, Saver, ending_on_disk_failure
from napari_tta.batch.snapshots import load_snapshot, save_snapshot
from napari_tta.batch.summary import EDITED, OK, Row
from napari_tta.engine.adapter import Adapter
from napari_tta.engine.run import Carried
from napari_tta.errors import OutOfMemory, TTAError
from napari_tta.io.scan import Scan
from napari_tta.metrics.topology import count_components

SNAPSHOT_SECONDS = 60.0


@dataclass(frozen=True, eq=False, repr=False)
class _Place:
    """A point in a stream: with its state or, after a mask was reused, with the way to get there."""

    lineage: str
    carried: Carried | None
    reached_from: "tuple[_Place, Case] | None" = None


@dataclass(frozen=True)
class _Result:
    mask: Scan
    quality: float
    seconds: float
    carried: Carried


def run_stream(adapter: Adapter, job: Job, tasks: list[Task], report: Report) -> None:
    """A case that fails gets its cause in its row, and leaves the stream as it was."""
    with ThreadPoolExecutor(1, "napari-tta-read") as reader, ThreadPoolExecutor(1, "napari-tta-save") as writer:
        stream = _Stream(adapter, job, tasks, report, Saver(writer))
        ahead = reader.submit(stream.read_ahead, tasks[0])
        for task, following in zip(tasks, [*tasks[1:], None], strict=True):
            scan = ahead.result()
            if following:
                ahead = reader.submit(stream.read_ahead, following)
            stream.take(task, scan)
        stream.finish()


class _Stream:
    def __init__(self, adapter: Adapter, job: Job, tasks: list[Task], report: Report, saver: Saver) -> None:
        self._adapter, self._job, self._report, self._saver = adapter, job, report, saver
        # The folder's own tile, so that masks do not depend on what memory is free today, or on this worker.
        self._settings = job.recipe.settings.resolved().changed(tile=job.manifest.tile)
        self._place = self._before_unsaved = _Place(job.manifest.digest, Carried())
        self._snapshot_path = job.ledger.snapshot_path(next((task.mask for task in tasks if task.mask), ""))
        self._snapshot_time, self._snapshot_lineage = time.monotonic(), self._place.lineage

    def read_ahead(self, task: Task) -> Scan | None:
        """What is not read here is read in its turn, and fails there if it must."""
        with suppress(TTAError):
            # The hash comes first: if the file changes in between, its mask is then found to be out of date.
            if task.mask and task.case.digest and not self._job.reusable(task):
                return self._read(task.case)
        return None

    def take(self, task: Task, scan: Scan | None) -> None:
        self._adapter.network.before_pass()
        if task.mask and (self._job.ledger.out / task.mask).exists():
            self._settle()  # Whether it is reused depends on what came before.
        outcome = self._attempt(task, scan)
        if not self._settle():
            outcome = self._attempt(task, scan)
        self._before_unsaved = before = self._place
        if isinstance(outcome, Row):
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

    def _advance(self, case: Case, carried: Carried | None) -> None:
        if self._settings.is_continual:
            lineage = digest_of(self._place.lineage, case.digest)
            self._place = _Place(lineage, carried, None if carried else (self._place, case))

    def _attempt(self, task: Task, scan: Scan | None) -> Row | _Result:
        case, job = task.case, self._job
        try:
            if case.problem:
                raise TTAError(case.problem)
            if record := job.reusable(task, self._place.lineage):
                row = Row.of(record, EDITED if job.ledger.is_edited(record) else OK, reused=True)
                return replace(row, input=str(case.path))
            scan = scan or self._read(case)
            if self._place.carried is None:
                self._adapter.start(scan)  # An image that does not fit the model is not worth a replay.
        except NeedsOverwrite:
            raise
        except TTAError as error:
            return Row(str(case.path), status=str(error))
        carried = self._caught_up()
        try:
            return self._adapt(scan, carried)
        except TTAError as error:
            return Row(str(case.path), status=str(error))

    def _caught_up(self) -> Carried:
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

    def _read(self, case: Case) -> Scan:
        return case.read(self._job.recipe.settings.axes, self._adapter.model.card.channels)

    def _adapt(self, scan: Scan, carried: Carried) -> _Result:
        try:
            return self._adapt_with(self._settings.tile, scan, carried)
        except OutOfMemory:
            if not self._job.manifest.tile_fits_memory:
                raise
        # Outside the handler, whose traceback holds the failed pass's memory.
        return self._adapt_with(0, scan, carried)

    def _adapt_with(self, tile: int, scan: Scan, carried: Carried) -> _Result:
        adapter, start = self._adapter, time.perf_counter()
        adapter.settings = self._settings.changed(tile=tile)
        adapter.resume(carried)
        try:
            run = adapter.adapt(scan)
            mask, quality = run.workspace.scan.on_grid(run.mask), run.quality
            return _Result(mask, quality, time.perf_counter() - start, adapter.carried())
        finally:
            adapter.reset()

    def _save(self, task: Task, result: _Result, lineage: str, reached: _Place) -> bool:
        ledger = self._job.ledger
        try:
            record = Record(
                input=str(task.case.path),
                mask=task.mask,
                manifest_digest=self._job.manifest.digest,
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
            self._report(Row(str(task.case.path), status=str(error)))
            return False
        if time.monotonic() - self._snapshot_time >= SNAPSHOT_SECONDS:
            self._save_snapshot(reached)
        self._report(Row.of(record))
        return True

    def _save_snapshot(self, place: _Place) -> None:
        if place.carried and place.lineage != self._snapshot_lineage:
            with ending_on_disk_failure(self._snapshot_path):
                save_snapshot(self._snapshot_path, place.lineage, place.carried, self._adapter.hardware.device)
            self._snapshot_time, self._snapshot_lineage = time.monotonic(), place.lineage
