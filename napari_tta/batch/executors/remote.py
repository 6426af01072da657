"""What runs on a cluster's workers."""

import json
from dataclasses import dataclass, replace
from threading import Lock
from typing import TYPE_CHECKING

from napari_tta.batch.calibration import calibrate_on
from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.plan import StudyPlan
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.summary import SummaryRow
from napari_tta.batch.spec import AdapterSpec, ModelReport
from napari_tta.calibration.study import StudyCalibration
from napari_tta.errors import Stopped, TTAError

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter

_device = Lock()
"""A worker may have several threads, but its tiles are sized for one image at a time."""
_loaded: "dict[str, tuple[Adapter, ModelReport]]" = {}


@dataclass(frozen=True)
class RunContext:
    """What a worker is told with every call of one run of a study."""

    run_id: str
    """Keys the loaded model, and is the topic of the rows that workers report."""
    gpu_by_name: bool
    """Whether worker N takes GPU N."""


class WorkUnit:
    """The masks that a worker makes in one call.

    It is no list or dataclass, whose items dask would rebuild without the hashes that they have cached.
    """

    def __init__(self, planned_masks: list[PlannedMask]) -> None:
        self.planned_masks = planned_masks


@dataclass(frozen=True)
class Refusal:
    """An error for the user. It is returned, because a worker would log a raised one with its traceback."""

    message: str


def load_model(context: RunContext, spec: AdapterSpec) -> ModelReport | Refusal:
    with _device:
        try:
            return _load(context, spec)[1]
        except TTAError as error:
            return Refusal(str(error))


def calibrate(context: RunContext, spec: AdapterSpec, inputs: list[StudyInput]) -> StudyCalibration | Refusal | None:
    with _device:
        try:
            return calibrate_on(_load(context, spec)[0], spec.settings, inputs)
        except TTAError as error:
            return Refusal(str(error))


def work(context: RunContext, plan: StudyPlan, unit: WorkUnit) -> list[SummaryRow] | Refusal:
    from distributed import get_worker

    from napari_tta.batch.stream import run_stream

    worker, rows = get_worker(), []
    dask_task = worker.state.tasks[worker.get_current_task()]

    def report(row: SummaryRow) -> None:
        rows.append(row)
        worker.log_event(context.run_id, json.dumps(vars(row)))

    def stop_if_cancelled() -> None:
        # dask cannot interrupt a task, which would go on writing after the user has stopped the study.
        if dask_task.state == "cancelled":
            raise Stopped

    with _device:
        try:
            stop_if_cancelled()
            adapter, model = _load(context, plan.spec)
            if model.digest(plan.manifest.format_version) != plan.manifest.model:
                raise TTAError(f"The worker at {worker.address} found other weights than the study began with.")
            if not plan.results.manifest_path.exists():
                raise TTAError(f"The worker at {worker.address} cannot see {plan.results.out}: use a shared folder.")
            adapter.network.before_pass = stop_if_cancelled
            run_stream(adapter, plan, unit.planned_masks, report)
        except TTAError as error:
            return Refusal(str(error))
        except Stopped:
            return Refusal("The study was cancelled.")
    return rows


def row_from(event: str) -> SummaryRow:
    return SummaryRow(**json.loads(event))


def forget(context: RunContext) -> None:
    _loaded.pop(context.run_id, None)


def _load(context: RunContext, spec: AdapterSpec) -> "tuple[Adapter, ModelReport]":
    from distributed import get_worker

    if not (loaded := _loaded.get(context.run_id)):
        _loaded.clear()
        adapter = (replace(spec, device=f"cuda:{get_worker().name}") if context.gpu_by_name else spec).load()
        loaded = _loaded[context.run_id] = adapter, spec.report_on(adapter)
    return loaded
