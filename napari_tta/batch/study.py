"""Adapt files one after another, saving each mask as it is finished."""

import time
from collections.abc import Iterator
from pathlib import Path

from napari_tta.batch.outputs import SETTINGS, SUMMARY
from napari_tta.batch.summary import Row, Summary
from napari_tta.engine.adapter import Adapter
from napari_tta.engine.export import save_mask
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.errors import TTAError, explained
from napari_tta.io.atomic import refuse_to_replace
from napari_tta.metrics.topology import count_components


def run_study(
    adapter: Adapter, masks: dict[Path, Path], out: Path, axes: str | None, *, overwrite: bool
) -> Iterator[Row]:
    """`masks` gives each input's output. A file that fails gets its cause in its row, and the rest go on."""
    settings = adapter.settings_file(axes)
    for mask in masks.values():
        refuse_to_replace(mask, masks)
        if mask.exists() and not overwrite:
            raise TTAError(f"{mask} exists: choose another folder, or pass --overwrite.")
    if not overwrite and (out / SETTINGS).exists() and SettingsFile.read(out / SETTINGS) != settings:
        raise TTAError(f"{out} holds results from other settings: choose another folder, or pass --overwrite.")
    summary = Summary(out / SUMMARY)
    with explained(f"Cannot make the folder {out}"):
        out.mkdir(parents=True, exist_ok=True)
    for source, mask in masks.items():
        try:
            row = _adapt_file(adapter, source, mask, axes)
            settings.write(out / SETTINGS)
        except TTAError as error:
            row = Row(str(source), status=str(error))
        summary.add(row)
        yield row


def _adapt_file(adapter: Adapter, source: Path, mask: Path, axes: str | None) -> Row:
    start = time.perf_counter()
    step = adapter.adapt(source, axes).steps[-1]
    quality, components = step.quality, count_components(step.mask != adapter.model.card.mask_values[0])
    save_mask(step, mask)
    return Row(str(source), mask.name, round(quality, 4), components, round(time.perf_counter() - start, 2))
