"""The one runner behind `napari-tta adapt` and the Batch dock."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from napari_tta.batch.inputs.discovery import as_cases, find_files
from napari_tta.batch.plan import Executor, StudyPlan
from napari_tta.batch.progress import Progress
from napari_tta.batch.results.folder import SETTINGS, SUMMARY, Manifest, NeedsOverwrite, ResultsFolder
from napari_tta.batch.results.naming import PlannedMask, name_masks, refuse_to_replace_inputs
from napari_tta.batch.results.saving import ending_on_disk_failure
from napari_tta.batch.results.summary import OK, OUTDATED, Summary, SummaryRow
from napari_tta.batch.spec import AdapterSpec, ModelReport
from napari_tta.errors import TTAError


class Study:
    """Making one looks only at the names of the inputs, so a mistake shows before a model is loaded."""

    def __init__(self, spec: AdapterSpec, inputs: Iterable[Path], out: Path, *, stacks: bool = False) -> None:
        self._spec, self._ledger = spec.anchored(), ResultsFolder(out.expanduser().absolute())
        self._files = find_files(inputs, stacks=stacks)

    def run(
        self,
        executor: Executor,
        *,
        overwrite: bool = False,
        began: Callable[[list[PlannedMask], ModelReport], None] = lambda tasks, survey: None,
        report: Callable[[SummaryRow, Progress], None] = lambda row, progress: None,
        check: Callable[[], None] = lambda: None,
    ) -> Progress:
        """Masks that this study would make again are kept, so a study that was cut off resumes.

        `report` is called from any thread. `check` may raise Stopped while earlier results are compared.
        """
        ledger, survey = self._ledger, executor.survey(self._spec)
        streams = name_masks([as_cases(files, survey.card.channel_suffixes) for files in self._files])
        tasks = [task for stream in streams for task in stream]
        refuse_to_replace_inputs(tasks, ledger.out)
        with ledger.claimed():
            plan = StudyPlan(self._spec, self._manifest(survey.manifest, overwrite), ledger, overwrite)
            if not overwrite:
                _refuse_conflicts(plan, tasks, check)
            settings = survey.settings.changed(settings=survey.settings.settings | {"tile": plan.manifest.tile})
            with ending_on_disk_failure(ledger.out / SETTINGS):
                ledger.save_manifest(plan.manifest)
                settings.write(ledger.out / SETTINGS)
            began(tasks, survey)
            return self._work(executor, plan, streams, report)

    def _manifest(self, wanted: Manifest, overwrite: bool) -> Manifest:
        """The folder's own, if it differs only in the tile that memory allowed at the time."""
        out, earlier = self._ledger.out, self._ledger.manifest()
        if earlier is None:
            foreign = [name for name in (SUMMARY, SETTINGS) if (out / name).exists()]
            reason = f"{out} holds a {foreign[0]} of unknown origin" if foreign else ""
        elif not self._ledger.records():
            reason = ""
        elif earlier.model != wanted.model:
            reason = f"{out} holds results from other weights or another model card"
        elif earlier.settings == wanted.settings and (
            earlier.tile == wanted.tile or (earlier.tile_fits_memory and wanted.tile_fits_memory)
        ):
            return earlier
        else:
            reason = f"{out} holds results from other settings"
        if reason and not overwrite:
            raise NeedsOverwrite(reason)
        return wanted

    def _work(
        self,
        executor: Executor,
        plan: StudyPlan,
        streams: list[list[PlannedMask]],
        report: Callable[[SummaryRow, Progress], None],
    ) -> Progress:
        path, inputs = self._ledger.out / SUMMARY, [str(task.case.path) for stream in streams for task in stream]
        current = plan.manifest.digest
        earlier = [
            SummaryRow.of(one, OK if one.manifest_digest == current else OUTDATED) for one in self._ledger.records()
        ]
        summary, progress = Summary(path, earlier, inputs), Progress(len(inputs))

        def note(row: SummaryRow) -> None:
            progress.note(row)
            report(row, progress)
            with ending_on_disk_failure(path):
                summary.add(row)

        try:
            executor.work(plan, streams, note)
        except BaseException:
            with suppress(TTAError):  # The first cause is the one to tell.
                summary.save()
            raise
        with ending_on_disk_failure(path):
            summary.save()
        self._ledger.clear_partial_files()  # Of workers that were killed.
        return progress


def _refuse_conflicts(plan: StudyPlan, tasks: list[PlannedMask], check: Callable[[], None]) -> None:
    """Now, and not hours into the work."""
    for task in (task for task in tasks if task.mask):
        check()
        try:
            plan.reusable(task)
        except NeedsOverwrite:
            raise
        except TTAError:
            continue  # An unreadable input fails in its turn.
