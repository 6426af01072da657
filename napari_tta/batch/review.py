"""Review a study: save corrected masks with their marks, and teach the model from those that were approved."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_tta.analysis.series import MaskSeries
from napari_tta.batch.results.folder import MaskRecord, ResultsFolder
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.summary import (
    Summary,
    SummaryRow,
    records_with_typed_reviews,
    saved_cells,
    take_in_reviews,
)
from napari_tta.batch.spec import AdapterSpec
from napari_tta.batch.study import Study
from napari_tta.errors import TTAError, explained
from napari_tta.io.files import write_mask
from napari_tta.io.labels import aligned_with, in_order_of, read_labels
from napari_tta.io.marks import class_indices, marks_path, saved_marks
from napari_tta.io.scan import Scan
from napari_tta.io.tables import as_text
from napari_tta.models.card import CODE_FIELDS, ModelCard

if TYPE_CHECKING:
    from napari_tta.engine.teaching import Correction


def read_rows(out: Path) -> list[SummaryRow]:
    """The study in that folder as it stands, in the order of its summary.csv, with the inputs that failed."""
    results = ResultsFolder(out.expanduser().absolute())
    return _rows(results, records_with_typed_reviews(results))


def save_review(out: Path, mask_name: str, mask: Scan, marks: Scan | None, reviewed: bool) -> list[str]:
    """Save a study's mask as a person has corrected it, and return notes for them.

    Marks that are None leave those on disk as they are, and empty ones remove them.
    """
    results = ResultsFolder(out.expanduser().absolute())
    path, notes = results.out / mask_name, list[str]()
    if results.record(mask_name) is None:
        raise TTAError(f"{mask_name} is not a mask of the study in {results.out}.")
    if marks is not None and marks.data.shape != mask.data.shape:
        raise TTAError(f"The marks have shape {marks.data.shape}, but the mask has {mask.data.shape}.")
    with results.claimed():
        saved = read_labels(path)
        corrected = replace(saved, data=_on_grid_of(saved, mask, "The corrected mask"), path=None)
        records = {one.mask: one for one in take_in_reviews(results)}
        before = _rows(results, records.values())
        if marks is not None and marks.data.any():
            write_mask(marks_path(path), replace(saved, data=_on_grid_of(saved, marks, "The marks"), path=None))
        if not np.array_equal(corrected.data, saved.data):
            write_mask(path, corrected)
            components = MaskSeries.of(corrected).components(int(corrected.data.min()))
            records[mask_name] = records[mask_name].changed(components=components)
        if marks is not None and not marks.data.any():
            with explained(f"Cannot remove {marks_path(path)}"):
                marks_path(path).unlink(missing_ok=True)
        records[mask_name] = records[mask_name].changed(reviewed=reviewed)
        results.save_record(records[mask_name])
        changed = SummaryRow.standing(records[mask_name], results, _manifest_digest(results))
        summary = Summary(results, before, [], notes.append)
        summary.replace([changed if row.mask == mask_name else row for row in before])
    return notes


def teach_from_reviewed(
    spec: AdapterSpec,
    inputs: Iterable[Path],
    out: Path,
    stacks: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> AdapterSpec:
    """Save a model that has learnt from the reviewed masks in `out`, and return the spec that uses it."""
    from napari_tta.engine.teaching import teach_corrections  # It loads torch.

    study, results = Study(spec, inputs, out, stacks=stacks), ResultsFolder(out.expanduser().absolute())
    if not (records := {one.mask: one for one in records_with_typed_reviews(results) if one.reviewed}):
        raise TTAError("No mask is marked as reviewed yet, so there is nothing to teach from.")
    spec = study.spec(overwrite=True)
    adapter = spec.load()
    card, manifest = adapter.model.card, results.manifest()
    adapter.study_calibration = adapter.study_calibration or (manifest.calibration if manifest else None)
    reviewed = [(one, records[one.mask]) for stream in study.planned(card) for one in stream if one.mask in records]
    if not reviewed:
        raise TTAError(f"The reviewed masks in {results.out} are of other images than these inputs.")
    corrections = list(_corrections(reviewed, results, spec, card))
    taught = teach_corrections(adapter, corrections, adapter.settings.seed, progress)
    suffix = ".safetensors" if taught.can_be_rebuilt else ".pt"
    names = (results.out / f"taught{f'_{number}' * (number > 1)}{suffix}" for number in count(1))
    path = next(name for name in names if not name.exists())
    taught.save(path)
    # The file's card now holds what the user stated. Code runs only if it is stated again, or trusted.
    code = {key: value for key, value in adapter.model.overrides.items() if key in CODE_FIELDS}
    return replace(spec, model=str(path), weights=None, settings=spec.settings.changed(card=code, calibration=None))


def _corrections(
    reviewed: list[tuple[PlannedMask, MaskRecord]], results: ResultsFolder, spec: AdapterSpec, card: ModelCard
) -> Iterator["Correction"]:
    """Strokes say what to change, and the approved mask what to keep. One that was painted elsewhere is all strokes."""
    from napari_tta.engine.teaching import Correction

    for planned, record in reviewed:
        path = results.out / record.mask
        if planned.input.digest != record.input_digest:
            raise TTAError(f"{planned.input.path.name} has changed since {record.mask} was made from it.")
        image = planned.input.read(spec.settings.axes, spec.settings.channel, card.image_channels)
        grid = image.on_grid(np.empty([image.sizes[axis] for axis in image.grid_axes], bool))
        approved = class_indices(_on_grid_of(grid, read_labels(path), record.mask), card.mask_values)
        marks = saved_marks(path, image, card.classes)
        if marks is None and results.is_edited(record):
            marks = approved + 1
        yield Correction(image, marks, approved)


def _on_grid_of(saved: Scan, labels: Scan, name: str) -> np.ndarray:
    data = in_order_of(aligned_with(labels, saved), saved).data
    if data.shape != saved.data.shape:
        raise TTAError(f"{name} has shape {data.shape}, where the study's mask has {saved.data.shape}.")
    return data


def _rows(results: ResultsFolder, records: Iterable[MaskRecord]) -> list[SummaryRow]:
    digest = _manifest_digest(results)
    left = {as_text(one.mask): SummaryRow.standing(one, results, digest) for one in records}
    rows = []
    for cells in saved_cells(results):
        if cells.get("mask") in left:
            rows.append(left.pop(cells["mask"]))
        elif cells.get("input") and cells.get("status") and not cells.get("mask"):
            rows.append(SummaryRow(cells["input"], status=cells["status"], image=cells.get("image", "")))
    return [*rows, *left.values()]


def _manifest_digest(results: ResultsFolder) -> str:
    manifest = results.manifest()
    return manifest.digest if manifest else ""
