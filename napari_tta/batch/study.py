"""The one runner behind `napari-tta adapt` and the Batch dock."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_tta.batch.calibration import spread_inputs
from napari_tta.batch.digests import digest_of
from napari_tta.batch.inputs.discovery import find_files
from napari_tta.batch.inputs.grouping import as_study_inputs
from napari_tta.batch.older_studies import as_study_began
from napari_tta.batch.plan import Executor, StudyPlan
from napari_tta.batch.progress import Progress
from napari_tta.batch.results.folder import SETTINGS, SUMMARY, Manifest, NeedsOverwrite, ResultsFolder
from napari_tta.batch.results.naming import PlannedMask, name_masks, refuse_to_replace_inputs
from napari_tta.batch.results.recognition import is_study_output, outputs_among
from napari_tta.batch.results.saving import ending_on_disk_failure
from napari_tta.batch.results.summary import Summary, SummaryRow, take_in_reviews
from napari_tta.batch.spec import AdapterSpec, ModelReport
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.errors import TTAError
from napari_tta.models.card import ModelCard

_BEGUN_EARLIER = "This study began under an earlier napari-tta, and goes on with that version's defaults."


class Study:
    """One model and one set of settings over many inputs, with the masks in one folder.

    Making one finds the inputs, so a mistake shows before a model is loaded.
    """

    def __init__(self, spec: AdapterSpec, inputs: Iterable[Path], out: Path, *, stacks: bool = False) -> None:
        self._spec, self._results = spec.anchored(), ResultsFolder(out.expanduser().absolute())
        inputs = [path.expanduser() for path in inputs]
        self._found = find_files(inputs, outputs_among, stacks=stacks)
        # Also those that are skipped as exports, which may be the user's own labels.
        self._named_files = [path for path in inputs if path.is_file() and not is_study_output(path)]

    def spec(self, *, overwrite: bool = False) -> AdapterSpec:
        """What `run` would go by: an older study keeps its version's defaults, unless it is to be overwritten."""
        return self._spec if overwrite else as_study_began(self._spec, self._results)

    def planned(self, card: ModelCard) -> list[list[PlannedMask]]:
        """Stream by stream, each input with the name of its mask."""
        inputs = [as_study_inputs(files, card.channel_suffixes) for files in self._found.streams]
        return name_masks(inputs, self._found, self._results)

    def run(
        self,
        executor: Executor,
        *,
        overwrite: bool = False,
        began: Callable[[list[PlannedMask], ModelReport], None] = lambda planned_masks, model: None,
        report: Callable[[SummaryRow, Progress], None] = lambda row, progress: None,
        check: Callable[[], None] = lambda: None,
    ) -> Progress:
        """Masks that this study would make again are kept, so a study that was cut off resumes.

        `report` is called from any thread. `check` may raise Stopped while earlier results are compared.
        """
        results, spec = self._results, self.spec(overwrite=overwrite)
        model = executor.load_model(spec)
        streams = self.planned(model.card)
        planned_masks = [planned for stream in streams for planned in stream]
        refuse_to_replace_inputs(planned_masks, results.out, self._named_files)
        masks, progress = [planned.mask for planned in planned_masks], Progress(len(planned_masks))
        with results.claimed():
            results.clear_partial_files(masks)
            take_in_reviews(results)
            plan = StudyPlan(spec, self._manifest(spec, model, overwrite), results, overwrite)
            if not overwrite:
                _refuse_conflicts(plan, planned_masks, check)
            if plan.manifest != results.manifest() or not results.records():
                plan = _calibrated(plan, executor, planned_masks)
            with ending_on_disk_failure(results.out / SETTINGS):
                settings = _settings_file(plan, model)
                self._keep_edited_settings(settings, progress)
                results.save_manifest(plan.manifest)
                settings.write(results.out / SETTINGS)
            remarks = [model.remarks, *[_BEGUN_EARLIER] * (spec != self._spec), *self._found.notes]
            began(planned_masks, replace(model, remarks=" ".join(remarks)))
            self._work(executor, plan, streams, progress, report)
            results.clear_partial_files(masks)  # Of workers that were killed.
        return progress

    def _manifest(self, spec: AdapterSpec, model: ModelReport, overwrite: bool) -> Manifest:
        """The folder's own, if it differs only in its format version or in the tile that memory allowed at the time."""
        out, earlier = self._results.out, self._results.manifest()
        if earlier is None:
            foreign = [name for name in (SUMMARY, SETTINGS) if (out / name).exists()]
            reason = f"{out} holds a {foreign[0]} of unknown origin" if foreign else ""
        elif not self._results.records():
            reason = ""
        elif (wanted := spec.manifest(model, earlier.format_version)).model != earlier.model:
            reason = f"{out} holds results from other weights or another model card"
        elif (
            earlier.settings == wanted.settings
            and wanted.calibration in (None, earlier.calibration)
            and (earlier.tile == wanted.tile or (earlier.tile_fits_memory and wanted.tile_fits_memory))
        ):
            return earlier
        else:
            reason = f"{out} holds results from other settings"
        if reason and not overwrite:
            raise NeedsOverwrite(reason)
        return spec.manifest(model, spec.settings.format_version)

    def _keep_edited_settings(self, settings: SettingsFile, progress: Progress) -> None:
        """Before `settings` take their place."""
        results, path = self._results, self._results.out / SETTINGS
        present, new = _settings_fingerprint(path), digest_of(settings.model_dump())
        is_ours = present == new or present in results.fingerprints(SETTINGS)
        if path.exists() and not is_ours:
            progress.notes.append(f"Your version of {SETTINGS} is kept as {results.out / results.keep(SETTINGS)}.")
        results.save_fingerprints(SETTINGS, {new, present} if is_ours else {new})

    def _work(
        self,
        executor: Executor,
        plan: StudyPlan,
        streams: list[list[PlannedMask]],
        progress: Progress,
        report: Callable[[SummaryRow, Progress], None],
    ) -> None:
        results, current = self._results, plan.manifest.digest
        earlier = [SummaryRow.standing(one, results, current) for one in results.records()]
        keys = [planned.input.key for stream in streams for planned in stream]
        summary = Summary(results, earlier, keys, progress.notes.append)

        def note(row: SummaryRow) -> None:
            progress.note(row)
            if row.kept_as and not row.reused:
                progress.notes.append(f"Your version of {row.mask} is kept as {results.out / row.kept_as}.")
            report(row, progress)
            with ending_on_disk_failure(results.out / SUMMARY):
                summary.add(row)

        try:
            executor.work(plan, streams, note)
        except BaseException:
            with suppress(TTAError):  # The first cause is the one to tell.
                summary.save()
            raise
        with ending_on_disk_failure(results.out / SUMMARY):
            summary.save()


def _calibrated(plan: StudyPlan, executor: Executor, planned_masks: list[PlannedMask]) -> StudyPlan:
    """The plan of a study that begins now, with the choice for all its images, unless the settings bring one."""
    inputs = spread_inputs([planned.input for planned in planned_masks])
    if plan.manifest.calibration or not (inputs and plan.spec.settings.resolved().calibrate):
        return plan
    return replace(plan, manifest=plan.manifest.changed(calibration=executor.calibrate(plan.spec, inputs)))


def _settings_fingerprint(path: Path) -> str:
    """Of what the file means, however it is laid out."""
    try:
        return digest_of(SettingsFile.read(path).model_dump())
    except TTAError:
        return ""


def _settings_file(plan: StudyPlan, model: ModelReport) -> SettingsFile:
    """With every value, in the format version whose card defaults the study goes by."""
    chosen = plan.spec.settings
    version = min(chosen.format_version, plan.manifest.format_version)
    values = chosen.values_in(version) | {"tile": plan.manifest.tile}
    fixed = {"settings": values, "card": model.overrides, "calibration": plan.manifest.calibration}
    return chosen.changed(format_version=version, preset="default", **fixed)


def _refuse_conflicts(plan: StudyPlan, planned_masks: list[PlannedMask], check: Callable[[], None]) -> None:
    """Raise for a mask that is in the way now, and not hours into the work."""
    for planned in (planned for planned in planned_masks if planned.mask):
        check()
        try:
            plan.reusable(planned)
        except NeedsOverwrite:
            raise
        except TTAError:
            continue  # An unreadable input fails in its turn.
