"""Replay a method's updates as CUDA graphs, since launching their thousands of small kernels takes most of the time.

An update is rehearsed and captured when its shapes come up for the second time. Its first replay is checked against
an eager run on new inputs. One that cannot be captured, or that fails the check, stays eager.
"""

import logging
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.constants import holding_constants
from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import Stage
from napari_tta.models.runtime.torch_internals import HostWaits, copy_each

_log = logging.getLogger(__name__)
_MOST_SHAPES = 12
# Sums on a GPU have no fixed order, and Adam turns the sign of a near-zero gradient into a full step.
_LOSS_TOLERANCE, _STATE_TOLERANCE = 0.02, 0.25

Capture = Callable[[Callable[[], Any]], tuple[Any, Callable[[], None]]]
"""Records a function. Gives its outputs, and a way to fill them again from what its inputs then hold."""


def cuda_capture(device: torch.device) -> Capture:
    """No other thread may use the device meanwhile: torch begins a capture by waiting for all of it."""
    pool = torch.cuda.graph_pool_handle()  # Shared, since outputs are copied out after each replay.
    # Destroying a graph frees cuBLAS's workspace for all that were captured on its stream. So these graphs have a
    # stream of their own, and live equally long.
    stream, graphs = torch.cuda.Stream(device), []

    def capture(function: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        graphs.append(graph := torch.cuda.CUDAGraph())
        with (
            torch.cuda.device(device),
            torch.cuda.stream(torch.cuda.current_stream()),  # A failed capture would stay on its own stream.
            torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"),
        ):
            outputs = function()
        return outputs, graph.replay

    return capture


def obstacles_to_capture(work: Callable[[], Any]) -> list[str]:
    """Do the work, and name the operations that a graph cannot hold: a failed capture breaks torch's allocator."""
    with HostWaits() as waits:
        work()
    return waits.operations


def map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    """The value with each of its tensors changed, also those within dataclasses, tuples and dicts."""
    if isinstance(value, Tensor):
        return change(value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{part.name: map_tensors(change, getattr(value, part.name)) for part in fields(value)})
    if isinstance(value, dict):
        return {key: map_tensors(change, part) for key, part in value.items()}
    return tuple(map_tensors(change, part) for part in value) if isinstance(value, tuple) else value


def _tensors(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, value)
    return found


@dataclass(frozen=True)
class _BufferedDraws(Draws):
    """Random draws that a graph can read: each has a buffer on the device, which is filled before a replay.

    A pick between options is built into the graph, so each combination of picks has a graph of its own.
    """

    buffers: dict[tuple, Tensor] = field(default_factory=dict)
    picks: dict[tuple, float] = field(default_factory=dict)
    root: Draws = Draws(())  # noqa: RUF009 - it is immutable

    def pick(self, options: tuple[float, ...]) -> float:
        return self.picks.setdefault((self.key, options), self.root.at(*self.key).pick(options))

    def uniform(self, shape: tuple[int, ...], device: torch.device) -> Tensor:
        return self._buffer("uniform", tuple(shape), device)

    def keep(self, shape: tuple[int, ...], drop_rate: float, device: torch.device) -> Tensor:
        return self._buffer("keep", tuple(shape), drop_rate, device)

    def matches(self, draws: Draws) -> bool:
        return all(draws.at(*key).pick(options) == value for (key, options), value in self.picks.items())

    def refill(self, draws: Draws) -> None:
        for (key, kind, arguments), buffer in self.buffers.items():
            buffer.copy_(getattr(draws.at(*key), kind)(*arguments))

    def _buffer(self, kind: str, *arguments: Any) -> Tensor:
        if (self.key, kind, arguments) not in self.buffers:
            self.buffers[self.key, kind, arguments] = getattr(self.root.at(*self.key), kind)(*arguments)
        return self.buffers[self.key, kind, arguments]


@dataclass
class _Graph:
    """One captured update, with the tensors that it reads and writes. Without `replay`, the update stays eager."""

    draws: _BufferedDraws
    inputs: list[Tensor]
    numbers: dict[str, Tensor]
    outputs: Any = None
    replay: Callable[[], None] | None = None
    constants: list[Any] = field(default_factory=list)
    is_checked: bool = False


class Replayer:
    """Runs a method's updates, as CUDA graphs where their shapes have come up before."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._seen: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, list[_Graph]] = {}
        self.outcomes: Counter[str] = Counter()
        """How many updates were captured, uncapturable, replayed, or rejected for differing from the eager run."""

    def update(
        self, method: Method, test_share: float, state: Any, batch: Batch, stage: Stage, draws: Draws
    ) -> tuple[Any, UpdateResult]:
        """As `method.update`, for a batch that measures that share of its statistics itself."""
        batch = replace(batch, spacing=_proportions(batch.spacing))
        key = test_share, _signature(method, state, batch, stage)
        graph = next((one for one in self._graphs.get(key, []) if one.draws.matches(draws)), None)
        if graph is None and self._seen[key] and (key in self._graphs or len(self._graphs) < _MOST_SHAPES):
            return self._record(key, method, state, batch, stage, draws)
        self._seen[key] += 1
        if graph is None or graph.replay is None:
            return method.update(state, batch, stage, draws)

        method.network.before_pass()
        copy_each(graph.inputs, _tensors((state, batch.images)))
        for name, number in graph.numbers.items():
            number.fill_(getattr(method.settings, name))
        graph.draws.refill(draws)
        graph.replay()
        self.outcomes["replayed"] += 1
        replayed = map_tensors(torch.clone, graph.outputs)
        if graph.is_checked:
            return replayed
        eager = method.update(state, batch, stage, draws)
        graph.is_checked = True
        if not _agree(replayed, eager):
            _log.warning("A captured update differs from the eager one, which is used instead.")
            graph.replay = graph.outputs = None
            self.outcomes["rejected"] += 1
        return eager

    def _record(self, key: Hashable, method: Method, state: Any, batch: Batch, stage: Stage, draws: Draws) -> Any:
        state, images = map_tensors(torch.clone, (state, batch.images))
        numbers = {name: images.new_full((), getattr(method.settings, name)) for name in method.tensor_settings}
        graph = _Graph(_BufferedDraws((), root=draws), _tensors((state, images)), numbers)
        tunable = type(method)(method.network, method.settings.model_copy(update=numbers))

        def update() -> Any:
            return tunable.update(state, replace(batch, images=images), stage, graph.draws)

        with holding_constants() as graph.constants:
            # This run makes the buffers and the constants, which a capture could not.
            result = map_tensors(torch.clone, update())
            try:
                if obstacles := obstacles_to_capture(update):
                    raise RuntimeError(f"A graph cannot hold {obstacles[0]}.")
                graph.outputs, graph.replay = self._capture(update)
            except Exception:
                _log.info("This network cannot be captured, and runs eagerly.", exc_info=True)
        self.outcomes["captured" if graph.replay else "uncapturable"] += 1
        self._graphs.setdefault(key, []).append(graph)
        return result


def _proportions(spacing: tuple[float, ...]) -> tuple[float, ...]:
    """Methods read only the spacing's ratios. To two digits, the scans of a study share them, and so their graphs."""
    return tuple(float(f"{step / min(spacing):.2g}") for step in spacing)


def _signature(method: Method, state: Any, batch: Batch, stage: Stage) -> Hashable:
    """The shapes and settings that a graph has built in. Only updates that share them can share the graph."""
    settings = method.settings.bearing_on(stage)
    fixed = {name: value for name, value in settings.items() if name not in (*method.tensor_settings, "seed")}
    shapes = map_tensors(lambda tensor: (tuple(tensor.shape), tensor.dtype), (state, batch.images))
    return stage, repr(shapes), batch.extents, batch.spacing, batch.is_whole, repr(fixed)


def _agree(replayed: tuple[Any, UpdateResult], eager: tuple[Any, UpdateResult]) -> bool:
    def are_close(first: Any, second: Any, tolerance: float) -> bool:
        pairs = [(a.nan_to_num(), b.nan_to_num()) for a, b in zip(_tensors(first), _tensors(second), strict=True)]
        return all((a - b).norm() <= tolerance * b.norm() for a, b in pairs if a.is_floating_point())

    losses = are_close(replayed[1].loss, eager[1].loss, _LOSS_TOLERANCE)
    return losses and are_close(replayed[0], eager[0], _STATE_TOLERANCE)
