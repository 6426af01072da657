"""A step's results as files, in the place and on the grid of its image."""

from pathlib import Path

from napari_tta.engine.step import Step
from napari_tta.errors import explained
from napari_tta.io.files import write_image, write_mask
from napari_tta.models.sources.checkpoint import write_checkpoint


def save_mask(step: Step, path: Path) -> None:
    write_mask(path, step.image.scan.on_grid(step.mask))


def save_probability(step: Step, path: Path) -> None:
    write_image(path, step.image.scan.on_grid(step.probability))


def save_heat_map(step: Step, path: Path) -> None:
    write_image(path, step.image.scan.on_grid(step.heat_map))


def save_checkpoint(step: Step, path: Path) -> str:
    """Save the step's weights with the statistics that they have on its image, and say what the file holds."""
    with explained("Cannot measure the image's statistics"):
        tensors, left_out = step.state_dict()
    note = " ".join([f"Adapted at test time up to step {step.index}.", *(f"It leaves out {one}." for one in left_out)])
    description = f"{step.card.description} {note}".strip()
    write_checkpoint(path, tensors, step.card.changed(description=description, scores=""))
    return note
