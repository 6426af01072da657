"""What a study hands to those who do its work, here or on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from napari_tta.batch.results.folder import Manifest, MaskRecord, NeedsOverwrite, ResultsFolder
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.summary import SummaryRow
from napari_tta.batch.spec import AdapterSpec, ModelReport

Report = Callable[[SummaryRow], None]
"""Called from any thread, but one call at a time."""


@dataclass(frozen=True)
class StudyPlan:
    spec: AdapterSpec
    manifest: Manifest
    ledger: ResultsFolder
    overwrite: bool

    def reusable(self, task: PlannedMask, lineage: str | None = None) -> MaskRecord | None:
        """The record of the task's mask, if that is to stay. Raises if a mask is in the way that may not go."""
        path = self.ledger.out / task.mask
        if not path.exists():
            return None
        record = self.ledger.record(task.mask)
        if record is None:
            reason = f"{path} exists, and no study is known to have made it"
        elif record.manifest_digest != self.manifest.digest:
            reason = f"{path} was made with other settings or weights"
        elif record.input_digest != task.case.digest:
            reason = f"{path} was made from other contents than {task.case.path.name} has"
        elif lineage not in (None, record.lineage):
            reason = f"{path} was made after other images than now come before it in the continual stream"
        else:
            return None if self.overwrite and self.ledger.is_edited(record) else record
        if not self.overwrite:
            raise NeedsOverwrite(reason)
        return None


class Executor(Protocol):
    def survey(self, spec: AdapterSpec) -> ModelReport: ...

    def work(self, plan: StudyPlan, streams: list[list[PlannedMask]], report: Report) -> None: ...
