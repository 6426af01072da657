"""Spread a study over the workers of a dask.distributed cluster, which must see the same files."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from napari_tta.batch.executors import remote
from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.plan import RowCallback, StudyPlan
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.summary import SummaryRow
from napari_tta.batch.spec import AdapterSpec, ModelReport
from napari_tta.calibration.study import StudyCalibration
from napari_tta.errors import TTAError, explained

_LOOPBACK = "127.0.0.1"
_MOST_INPUTS_IN_A_UNIT = 8
_UNITS_PER_WORKER = 4
_WAIT_FOR_WORKER_SECONDS = 600
_LOCAL_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Its default would limit torch to one thread, and make each large allocation slow.
    "distributed.nanny.pre-spawn-environ": {},
}


@contextmanager
def local_cluster(workers: int, device: str) -> Iterator["ClusterExecutor"]:
    """Processes on this machine, each with a GPU of its own if there are any. They listen on loopback only."""
    distributed = _import_distributed()
    import dask
    import torch

    gpus = torch.cuda.device_count() if device in ("auto", "cuda") else 0
    if 0 < gpus < workers:
        raise TTAError(f"Each worker needs a GPU of its own, so --workers can be {gpus} at most.")
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        with explained("Cannot start the workers"):
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                # Sums round differently with another number of threads. Idle ones must leave the cores to others.
                env={"OMP_NUM_THREADS": str(torch.get_num_threads()), "OMP_WAIT_POLICY": "PASSIVE"},
            )
            client = stack.enter_context(distributed.Client(stack.enter_context(cluster), set_as_default=False))
        yield ClusterExecutor(client, gpu_by_name=gpus > 0)


@contextmanager
def joined_cluster(address: str) -> Iterator["ClusterExecutor"]:
    distributed = _import_distributed()
    with explained(f"Cannot join the cluster at {address}"):
        client = distributed.Client(address, set_as_default=False)
    with client:
        with explained(f"The cluster at {address} has no worker"):
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_SECONDS)
        yield ClusterExecutor(client)


class ClusterExecutor:
    """Hands work units to dask's workers. If one dies, another resumes its unit from the results folder."""

    def __init__(self, client: Any, *, gpu_by_name: bool = False) -> None:
        self.client = client
        self._context = remote.RunContext(f"napari-tta-{uuid4().hex}", gpu_by_name)

    def load_model(self, spec: AdapterSpec) -> ModelReport:
        with explained("A worker cannot load the model"):
            return _unwrapped(self.client.submit(remote.load_model, self._context, spec, pure=False).result())

    def calibrate(self, spec: AdapterSpec, inputs: list[StudyInput]) -> StudyCalibration | None:
        with explained("A worker cannot calibrate"):
            return _unwrapped(self.client.submit(remote.calibrate, self._context, spec, inputs, pure=False).result())

    def work(self, plan: StudyPlan, streams: list[list[PlannedMask]], report: RowCallback) -> None:
        units = streams if plan.spec.settings.resolved().is_continual else self._even_units(streams)
        events: SimpleQueue = SimpleQueue()
        self.client.subscribe_topic(self._context.run_id, lambda event: events.put(remote.row_from(event[1])))
        running: dict[Any, list[PlannedMask]] = {}
        waiting = {planned.input.key for unit in units for planned in unit}

        def submit(unit: list[PlannedMask]) -> None:
            future = self.client.submit(remote.work, self._context, plan, remote.WorkUnit(unit), pure=False)
            running[future] = unit
            future.add_done_callback(events.put)

        try:
            with explained("The cluster failed"):
                for unit in units:
                    submit(unit)
                while running:
                    item = _next(events)
                    for row in [item] if isinstance(item, SummaryRow) else _rows_of(item, running.pop(item)):
                        if row.key in waiting:  # Rows come as events and with their unit, and again after a death.
                            waiting.remove(row.key)
                            report(row)
        finally:
            with suppress(Exception):  # The cluster may be what failed.
                self.client.cancel(list(running))
                self.client.run(remote.forget, self._context, on_error="ignore")

    def _even_units(self, streams: list[list[PlannedMask]]) -> list[list[PlannedMask]]:
        """Units long enough to read ahead in, and short enough for the workers to end together."""
        planned_masks = [planned for stream in streams for planned in stream]
        workers = max(1, len(self.client.nthreads()))
        size = min(_MOST_INPUTS_IN_A_UNIT, math.ceil(len(planned_masks) / (_UNITS_PER_WORKER * workers)))
        return [planned_masks[start : start + size] for start in range(0, len(planned_masks), size)]


def _next(events: SimpleQueue) -> Any:
    while True:
        with suppress(Empty):  # On Windows, Ctrl+C does not end a wait without a limit.
            return events.get(timeout=1)


def _rows_of(future: Any, unit: list[PlannedMask]) -> list[SummaryRow]:
    try:
        return _unwrapped(future.result())
    except _import_distributed().KilledWorker:
        cause = "Workers died again and again on this file or one before it, perhaps for lack of memory."
        return [SummaryRow.failure(planned.input, cause) for planned in unit]


def _unwrapped(answer: Any) -> Any:
    if isinstance(answer, remote.Refusal):
        raise TTAError(answer.message)
    return answer


def _import_distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise TTAError("Several workers need dask.distributed: pip install distributed.") from None
    return distributed
