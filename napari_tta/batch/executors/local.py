"""Run a study in this process."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from napari_tta.batch.calibration import calibrate_on
from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.plan import RowCallback, StudyPlan
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.spec import AdapterSpec, ModelReport
from napari_tta.calibration.study import StudyCalibration

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter


class LocalExecutor:
    """Adapts to one stream after another, on the calling thread."""

    def __init__(self, before_pass: Callable[[], None] = lambda: None) -> None:
        """`before_pass` may raise Stopped."""
        self._before_pass = before_pass
        self._adapter: Adapter | None = None

    def load_model(self, spec: AdapterSpec) -> ModelReport:
        self._adapter = spec.load()
        self._adapter.network.before_pass = self._before_pass
        return spec.report_on(self._adapter)

    def calibrate(self, spec: AdapterSpec, inputs: list[StudyInput]) -> StudyCalibration | None:
        assert self._adapter
        return calibrate_on(self._adapter, spec.settings, inputs)

    def work(self, plan: StudyPlan, streams: list[list[PlannedMask]], report: RowCallback) -> None:
        from napari_tta.batch.stream import run_stream  # It loads torch.

        assert self._adapter
        for planned_masks in streams:
            run_stream(self._adapter, plan, planned_masks, report)
