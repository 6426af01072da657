"""Scores as tables and a plot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from napari_tta.evaluation.report import outputs
from napari_tta.evaluation.report.markdown import as_markdown, titles
from napari_tta.evaluation.report.plot import save_plot
from napari_tta.evaluation.report.summary import Row, in_one_unit, summarize
from napari_tta.evaluation.scores import Score
from napari_tta.io.atomic import write_text
from napari_tta.io.tables import write_csv


class Report:
    """Scores summed up by method and region: as Markdown, and as files in a folder."""

    def __init__(self, scores: Sequence[Score], notes: Sequence[str]) -> None:
        self._scores = in_one_unit(scores)
        self._rows, self._unit = summarize(self._scores), self._scores[0].unit
        self.markdown = as_markdown(self._rows, self._unit, notes)

    def save(self, out: Path) -> None:
        _write_filled(out / outputs.SCORES, [asdict(score) for score in self._scores])
        _write_filled(out / outputs.TABLE, [self._cells(row) for row in self._rows])
        write_text(out / outputs.MARKDOWN, self.markdown)
        save_plot(out / outputs.PLOT, self._rows, titles(self._unit))

    def _cells(self, row: Row) -> dict[str, Any]:
        cells: dict[str, Any] = {"method": row.method, "region": row.region, "files": row.files}
        for metric, sample in row.samples.items():
            cells |= {metric: sample.mean, f"{metric}_sd": sample.deviation, f"{metric}_p": sample.p}
        return cells | {"unit": self._unit, "one_empty": row.one_empty, "seconds": row.seconds}


def _write_filled(path: Path, rows: list[dict[str, Any]]) -> None:
    """Saved masks have no method, seed or time."""
    unused = () if rows[0]["method"] else ("method", "seed", "seconds")
    write_csv(path, [name for name in rows[0] if name not in unused], rows)
