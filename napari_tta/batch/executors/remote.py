"""What runs on a cluster's workers."""

import json
from dataclasses import dataclass, replace
from threading import Lock
from typing import TYPE_CHECKING

from napari_tta.batch.plan import StudyPlan
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.summary import SummaryRow
from napari_tta.batch.spec import AdapterSpec, ModelReport
from napari_tta.errors import Stopped, TTAError

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter

_device = Lock()
"""A worker may have several threads, but its tiles are sized for one image at a time."""
_loaded: "dict[str, tuple[Adapter, ModelReport]]" = {}


@dataclass(frozen=True)
class Assignment:
    study: str
    """Unique to one run."""
    gpu_by_name: bool
    """Whether worker N takes GPU N."""


class Share:
    """Opaque to dask, which would rebuild each task of a list, and lose the hashes that are known."""

    def __init__(self, tasks: list[PlannedMask]) -> None:
        self.tasks = tasks


@dataclass(frozen=True)
class Refusal:
    """Returned and not raised, which the worker would log with a traceback."""

    message: str


def survey(assignment: Assignment, spec: AdapterSpec) -> ModelReport | Refusal:
    with _device:
        try:
            return _load(assignment, spec)[1]
        except TTAError as error:
            return Refusal(str(error))


def work(assignment: Assignment, plan: StudyPlan, share: Share) -> list[SummaryRow] | Refusal:
    from distributed import get_worker

    from napari_tta.batch.stream import run_stream

    worker, rows = get_worker(), []
    state = worker.state.tasks[worker.get_current_task()]

    def report(row: SummaryRow) -> None:
        rows.append(row)
        worker.log_event(assignment.study, json.dumps(vars(row)))

    def stop_if_cancelled() -> None:
        # dask cannot interrupt a task, which would go on writing after the user has stopped the study.
        if state.state == "cancelled":
            raise Stopped

    with _device:
        try:
            stop_if_cancelled()
            adapter, found = _load(assignment, plan.spec)
            if found.manifest.model != plan.manifest.model:
                raise TTAError(f"The worker at {worker.address} found other weights than the study began with.")
            if not plan.ledger.manifest_path.exists():
                raise TTAError(f"The worker at {worker.address} cannot see {plan.ledger.out}: use a shared folder.")
            adapter.network.before_pass = stop_if_cancelled
            run_stream(adapter, plan, share.tasks, report)
        except TTAError as error:
            return Refusal(str(error))
        except Stopped:
            return Refusal("The study was cancelled.")
    return rows


def row_from(event: str) -> SummaryRow:
    return SummaryRow(**json.loads(event))


def forget(assignment: Assignment) -> None:
    _loaded.pop(assignment.study, None)


def _load(assignment: Assignment, spec: AdapterSpec) -> "tuple[Adapter, ModelReport]":
    from distributed import get_worker

    if not (loaded := _loaded.get(assignment.study)):
        _loaded.clear()
        adapter = (replace(spec, device=f"cuda:{get_worker().name}") if assignment.gpu_by_name else spec).load()
        loaded = _loaded[assignment.study] = adapter, spec.survey(adapter)
    return loaded
