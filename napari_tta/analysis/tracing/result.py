"""What `trace` returns: tables, shapes to draw, and files."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_tta.analysis.tracing.headers import with_units
from napari_tta.analysis.tracing.swc import swc_text
from napari_tta.analysis.tracing.traces import Columns, Trace
from napari_tta.errors import TTAError
from napari_tta.io.atomic import write_text
from napari_tta.io.tables import write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

_SHOLL_PIXELS = 10
_LEAST_SHOLL_PIXELS = 0.1


@dataclass(frozen=True, eq=False)
class Tracing:
    """A mask's centrelines and measurements, with a `Trace` for each time point and class.

    Measures are in `unit`. Points are array coordinates, with a column for each of the mask's axes.
    """

    traces: list[Trace]
    axes: str
    """The mask's, in its own order."""
    traced_axes: str
    """Those of each plane or volume."""
    unit: str
    notes: list[str]
    """What a reader of the figures must know, such as that they are in pixels."""

    @cached_property
    def table(self) -> "DataFrame":
        """The totals: one row for each time point and class."""
        return _data_frame([{**identity(one), **one.summary} for one in self.traces])

    @property
    def summary(self) -> Any:
        """The totals by name. Of several classes or time points, each is a pandas Series by time and label."""
        if len(self.traces) == 1:
            return self.traces[0].summary
        return dict(self.table.set_index(["time", "label"]).items())

    @cached_property
    def branches(self) -> "DataFrame":
        """One row for each branch."""
        return self._stacked(one.branches for one in self.traces)

    def sholl(self, step: float | None = None) -> "DataFrame":
        """How often the centrelines cross circles or spheres a `step` apart around each root. Empty without one."""
        return self._stacked(one.sholl(self.sholl_step(step)) for one in self.traces)

    def sholl_step(self, step: float | None) -> float:
        pixel = float(self.traces[0].spacing.min())
        if step is not None and not _LEAST_SHOLL_PIXELS * pixel <= step < math.inf:
            raise TTAError(f"The Sholl step must be at least a tenth of a pixel of {pixel:g} {self.unit}, not {step}.")
        return step or _SHOLL_PIXELS * pixel

    @property
    def paths(self) -> list[np.ndarray]:
        """The (points, axes) centreline of each row of `branches`."""
        return [
            path for one in self.traces for path in one.lines.paths.split(self._in_array(one, one.lines.paths.points))
        ]

    @property
    def branch_points(self) -> np.ndarray:
        return self._nodes(one.lines.branch_points for one in self.traces)

    @property
    def tips(self) -> np.ndarray:
        return self._nodes(one.lines.nodes[one.lines.is_tip] for one in self.traces)

    @property
    def roots(self) -> np.ndarray:
        return self._nodes(np.array(list(one.lines.roots), int) for one in self.traces)

    def save(self, path: str | Path) -> list[Path]:
        """Write the branches as ".csv", or the centrelines as ".swc". Returns the files.

        An SWC file holds one neuron, so of several each gets a file that is named by its time, label and number.
        """
        path = Path(path).expanduser()
        if path.suffix.lower() == ".csv":
            ndim = len(self.traced_axes)
            tables = [with_units(identity(one) | one.branches, ndim, self.unit, self.unit) for one in self.traces]
            write_table(path, tables)
            return [path]
        if path.suffix.lower() != ".swc":
            raise TTAError(f"A trace is saved as .swc or .csv, so it cannot be called {path.name}.")
        texts = {path.with_stem(path.stem + ending): text for ending, text in self.swc_texts()}
        if not texts:
            raise TTAError("This mask has no centrelines to save as SWC: it is empty, or holds no tubes.")
        for file, text in texts.items():
            write_text(file, text)
        return list(texts)

    def files(self, path: Path) -> list[Path]:
        """Those that `save` writes."""
        is_swc = path.suffix.lower() == ".swc"
        return [path.with_stem(path.stem + ending) for ending, _ in self.swc_texts()] if is_swc else [path]

    def swc_texts(self) -> Iterator[tuple[str, str]]:
        """For each neuron, the ending that tells its file's name from the others', and the text."""
        traces = [one for one in self.traces if len(one.lines.nodes)]
        has_times, has_labels = any(one.time for one in self.traces), len({one.label for one in traces}) > 1
        for one in traces:
            for neuron in np.unique(one.neurons):
                ending = f"_t{one.time}" * has_times + f"_label{one.label}" * has_labels
                ending += f"_neuron{neuron + 1}" * (len(one.lines.roots) > 1)
                yield ending, swc_text(one.lines, one.diameters, self.traced_axes, self.unit, one.neurons == neuron)

    def _in_array(self, trace: Trace, points: np.ndarray) -> np.ndarray:
        along = {"T": trace.time, **dict(zip(self.traced_axes, (points / trace.spacing).T, strict=True))}
        return np.stack([np.broadcast_to(along.get(axis, 0), len(points)) for axis in self.axes], axis=1)

    def _nodes(self, chosen: Iterable[np.ndarray]) -> np.ndarray:
        pairs = zip(self.traces, chosen, strict=True)
        return np.concatenate([self._in_array(one, one.lines.node_points[nodes]) for one, nodes in pairs])

    def _stacked(self, tables: Iterable[Columns]) -> "DataFrame":
        from pandas import concat

        frames = [_data_frame(identity(one) | table) for one, table in zip(self.traces, tables, strict=True)]
        return concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


def identity(trace: Trace) -> dict[str, Any]:
    return {"time": trace.time, "label": trace.label}


def write_table(path: Path, tables: Sequence[Mapping[str, Any]]) -> None:
    """Tables one below another as CSV. An array is a column, and anything else the same in each row."""

    def rows() -> Iterator[dict[str, Any]]:
        for table in tables:
            columns = {key: one.tolist() for key, one in table.items() if isinstance(one, np.ndarray)}
            for cells in zip(*columns.values(), strict=True) if columns else [()]:
                row = {**table, **dict(zip(columns, cells, strict=True))}
                yield {key: _rounded(cell) for key, cell in row.items()}

    write_csv(path, list(dict.fromkeys(key for table in tables for key in table)), rows())


def _rounded(cell: Any) -> Any:
    if not isinstance(cell, float):
        return cell
    return None if math.isnan(cell) else float(f"{cell:.7g}")


def _data_frame(data: Any) -> "DataFrame":
    from pandas import DataFrame  # Imported late, as it would add a third to the time of `napari-tta measure`.

    return DataFrame(data)
