"""What the dock can save of the step on show."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from napari.layers import Labels

from napari_tta.gui.jobs.result import Result
from napari_tta.gui.layers.marks import note_saved
from napari_tta.gui.writer import write_labels
from napari_tta.io.files import mask_suffix
from napari_tta.io.marks import marks_path
from napari_tta.methods.settings import Settings

MAP_SUFFIXES = (".tif", ".tiff", ".nii.gz", ".nii", ".nrrd", ".mha")


@dataclass(frozen=True)
class Export:
    """One thing that can be saved."""

    name: str
    """The file name to suggest."""
    suffixes: tuple[str, ...]
    write: Callable[[Path], str | None]
    """Runs on the worker's thread. What it returns is shown to the user."""


def mask_export(layer: Labels, marks: Labels | None, stem: str, source: Path | None) -> Export:
    """From the layers themselves, so that it holds the very last stroke. Any marks are saved beside the mask."""
    (data, attributes), *others = [(np.array(one.data), one.as_layer_data_tuple()[1]) for one in (layer, marks) if one]

    def write(path: Path) -> str | None:
        write_labels(str(path), data, attributes)
        if not (marks and others[0][0].any()):
            return None
        write_labels(str(marks_path(path)), *others[0])
        note_saved(marks, others[0][0])
        return f"Your marks are beside it, in {marks_path(path).name}."

    suffix = mask_suffix(source) if source else ".png" if layer.ndim == 2 else ".tif"
    return Export(f"{stem}_mask{suffix}", (*MAP_SUFFIXES, ".png"), write)


def step_exports(result: Result, stem: str) -> dict[str, Export]:
    from napari_tta.engine import export

    run, step, layer_source = result.run, result.step, result.request.image.source
    source = layer_source.path
    suffix = mask_suffix(source).replace(".png", ".tif") if source else ".tif"

    def write_settings(path: Path) -> str | None:
        chosen = result.request.choices.image
        axes = layer_source.in_file_order(chosen.axes.upper()) if chosen.axes else None
        settings = run.settings_until(step.index).changed(tile=run.tile)
        file = result.adapter.settings_file(axes, settings, chosen.channel)
        if step.index == 0:  # Some methods have no setting that leaves their one iteration out.
            file = file.changed(method="source", settings={key: file.settings[key] for key in Settings.model_fields})
        file.write(path)
        if result.request.marks is not None:
            return "They do not hold your marks, so they give the mask without those."
        if run.image.box:
            return "They were tuned on a part, and apply to whole images."
        if run.starts_from.images:
            return "They give the same mask only after the same earlier images."
        return None

    return {
        "Probability": Export(
            f"{stem}_probability{suffix}", MAP_SUFFIXES, lambda to: export.save_probability(step, to)
        ),
        "Heat map": Export(f"{stem}_adic{suffix}", MAP_SUFFIXES, lambda to: export.save_heat_map(step, to)),
        "Settings": Export(f"{stem}_settings.json", (".json",), write_settings),
        "Checkpoint": Export(
            f"{stem}_adapted.safetensors", (".safetensors",), lambda to: export.save_checkpoint(step, to)
        ),
    }
