"""The files of a report, settled before any work is done."""

from collections.abc import Iterable
from pathlib import Path

from napari_tta.errors import TTAError, explained

SCORES, TABLE, MARKDOWN, PLOT = "scores.csv", "table.csv", "table.md", "plot.png"


def prepare_folder(out: Path, inputs: Iterable[Path], *, overwrite: bool) -> None:
    if out.exists() and any(out.samefile(path.parent) for path in inputs):
        raise TTAError(f"{out} holds inputs, among which the plot would pass for one: choose another folder.")
    for name in (SCORES, TABLE, MARKDOWN, PLOT):
        if (out / name).exists() and not overwrite:
            raise TTAError(f"{out / name} exists: choose another folder, or pass --overwrite.")
    with explained(f"Cannot make the folder {out}"):
        out.mkdir(parents=True, exist_ok=True)
