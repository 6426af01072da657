"""The interface between a study and its executor, which works in this process or on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.results.folder import Manifest, MaskRecord, NeedsOverwrite, ResultsFolder
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.summary import SummaryRow
from napari_tta.batch.spec import AdapterSpec, ModelReport
from napari_tta.calibration.study import StudyCalibration

RowCallback = Callable[[SummaryRow], None]
"""Called from any thread, but one call at a time."""


@dataclass(frozen=True)
class StudyPlan:
    """What every worker needs: how to make masks, where they go, and which may be kept or replaced."""

    spec: AdapterSpec
    manifest: Manifest
    results: ResultsFolder
    overwrite: bool

    def reusable(self, planned: PlannedMask, lineage: str | None = None) -> MaskRecord | None:
        """The record of the planned mask, if that is to stay. Raises if a mask is in the way that may not go."""
        path = self.results.out / planned.mask
        if not path.exists():
            return None
        record = self.results.record(planned.mask)
        if record and record.reviewed:
            return record
        if record is None:
            reason = f"{path} exists, and no study is known to have made it"
        elif record.manifest_digest != self.manifest.digest:
            reason = f"{path} was made with other settings or weights"
        elif record.input_digest != planned.input.digest:
            reason = f"{path} was made from other contents than {planned.input.path.name} has"
        elif lineage not in (None, record.lineage):
            reason = f"{path} was made after other images than now come before it in the continual stream"
        elif record.marks_digest != self.results.marks_digest(record.mask) and not self.results.is_edited(record):
            return None  # Marks were put beside it, changed or taken away.
        else:
            return record
        if not self.overwrite:
            raise NeedsOverwrite(reason)
        return None


class Executor(Protocol):
    """Loads the model, and then adapts it to streams of inputs."""

    def load_model(self, spec: AdapterSpec) -> ModelReport: ...

    def calibrate(self, spec: AdapterSpec, inputs: list[StudyInput]) -> StudyCalibration | None: ...

    def work(self, plan: StudyPlan, streams: list[list[PlannedMask]], report: RowCallback) -> None: ...
