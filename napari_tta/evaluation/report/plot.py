"""The summary as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from napari_tta.evaluation.report.summary import Row
from napari_tta.io.atomic import atomically


@matplotlib.rc_context({"text.parse_math": False})
def save_plot(path: Path, rows: Sequence[Row], titles: Mapping[str, str]) -> None:
    """A panel for each metric, with a line for each method and region: its files as dots, and their mean."""
    several_regions = len({row.region for row in rows}) > 1
    names = [" · ".join(filter(None, [row.method, row.region * (several_regions or not row.method)])) for row in rows]
    width = 2.8 * len(titles) + 0.08 * max(map(len, names))
    # A bare figure needs no display, and leaves pyplot's state alone.
    figure = Figure(figsize=(width, 1.2 + 0.3 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for panel, (metric, title) in zip(panels, titles.items(), strict=True):
        for line, row in enumerate(rows):
            sample = row.samples[metric]
            panel.plot(sample.values, [line] * row.files, "o", color="tab:blue", alpha=0.4, markersize=4)
            panel.plot(sample.mean, line, "|", color="black", markersize=14, markeredgewidth=2)
        panel.set_title(title)
        panel.grid(alpha=0.3)
    panels[0].set_yticks(range(len(rows)), names)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    with atomically(path) as partial:
        figure.savefig(partial, dpi=130)
